// Package backup copies a store to a file and back, in a form that suits every store.
//
// A backup is JSON lines in a Zstandard frame with a checksum. The first line names the format and
// its version, each line after it is a masu.Item, and the last counts the items.
package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"

	"github.com/masu/masu"
)

const (
	formatName    = "masu backup"
	formatVersion = 1

	// These bound the memory that reading any file can take.
	longestLine   = 32 << 20
	largestWindow = 128 << 20

	progressEvery = 10_000
)

// ErrDamaged reports a file that is not one whole backup.
var ErrDamaged = errors.New("the file is cut short, damaged or not a masu backup")

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Started time.Time `json:"started"`
}

// line is any line but the first.
type line struct {
	masu.Item
	End *Counts `json:"end,omitzero"`
}

// Counts says how many items of each kind there are.
type Counts struct {
	Cells   int64 `json:"cells"`
	Holds   int64 `json:"holds"`
	Notes   int64 `json:"notes"`
	Tallies int64 `json:"tallies"`
}

// Total is the number of items.
func (c Counts) Total() int64 { return c.Cells + c.Holds + c.Notes + c.Tallies }

// String describes the items to an operator.
func (c Counts) String() string {
	return fmt.Sprintf("%s, %s, %s and %s", some(c.Cells, "counter"), some(c.Holds, "call"), some(c.Notes, "record"), some(c.Tallies, "ledger row"))
}

func some(n int64, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// add counts an item, and reports whether it is well formed.
func (c *Counts) add(item masu.Item, progress func(Counts)) bool {
	before := c.Total()
	if item.Cell != nil {
		c.Cells++
	}
	if item.Hold != nil && wellFormed(item.Hold) {
		c.Holds++
	}
	if item.Note != nil {
		c.Notes++
	}
	if item.Tally != nil {
		c.Tallies++
	}
	if progress != nil && c.Total()%progressEvery == 0 {
		progress(*c)
	}
	return c.Total() == before+1
}

// wellFormed checks the numbers that a store uses as indexes.
func wellFormed(hold *masu.Hold) bool {
	unknown := func(c masu.Counter) bool { return c.Unit > masu.Concurrent || c.Role > masu.Overflow }
	return hold.State >= masu.Open && hold.State <= masu.Expired && !slices.ContainsFunc(hold.Counters, unknown)
}

// Write backs up a store while it goes on serving. Progress, if set, hears the counts so far now and then.
// After an error, what was written is not a backup, and Verify says so.
func Write(ctx context.Context, w io.Writer, store masu.Store, progress func(Counts)) (counts Counts, err error) {
	if err := CheckWhole(ctx, store); err != nil {
		return counts, err
	}
	// One goroutine leaves the other cores to the calls being served.
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderCRC(true), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return counts, err
	}
	lines := jsontext.NewEncoder(compressed)
	if err := json.MarshalEncode(lines, header{formatName, formatVersion, time.Now().UTC().Truncate(time.Second)}); err != nil {
		return counts, err
	}
	for item, err := range store.Export(ctx) {
		if err != nil {
			return counts, fmt.Errorf("reading the store: %w", err)
		}
		if !counts.add(item, progress) {
			return counts, errors.New("the store exported a malformed item")
		}
		if err := json.MarshalEncode(lines, &item); err != nil {
			return counts, err
		}
	}
	if err := json.MarshalEncode(lines, line{End: &counts}); err != nil {
		return counts, err
	}
	return counts, compressed.Close()
}

// Verify reads a backup to its end, and says what it holds.
func Verify(ctx context.Context, r io.Reader, progress func(Counts)) (Counts, error) {
	return read(ctx, r, progress, func(masu.Item) error { return nil })
}

// read hands over each item as it comes. Only its result says whether the file was whole.
func read(ctx context.Context, r io.Reader, progress func(Counts), take func(masu.Item) error) (counts Counts, err error) {
	plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
	if err != nil {
		return counts, err
	}
	defer plain.Close()
	lines := bufio.NewScanner(plain)
	lines.Buffer(make([]byte, 64<<10), longestLine)
	if err := readHeader(lines); err != nil {
		return counts, err
	}
	for lines.Scan() {
		var next line
		if err := json.Unmarshal(lines.Bytes(), &next, json.RejectUnknownMembers(true)); err != nil {
			return counts, damaged(counts, cmp.Or(lines.Err(), err))
		}
		if next.End != nil {
			// The checksum comes after the last line.
			if lines.Scan() || lines.Err() != nil || *next.End != counts {
				break
			}
			return counts, nil
		}
		if !counts.add(next.Item, progress) {
			break
		}
		if err := errors.Join(ctx.Err(), take(next.Item)); err != nil {
			return counts, err
		}
	}
	return counts, damaged(counts, lines.Err())
}

func readHeader(lines *bufio.Scanner) error {
	var first header
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &first) != nil || first.Format != formatName || first.Version < 1 {
		return damaged(Counts{}, lines.Err())
	}
	if first.Version > formatVersion {
		return fmt.Errorf("the backup has format version %d, and this masu reads version %d; upgrade masu", first.Version, formatVersion)
	}
	return nil
}

func damaged(read Counts, cause error) error {
	if cause == nil {
		return fmt.Errorf("%w (after %d items)", ErrDamaged, read.Total())
	}
	return fmt.Errorf("%w (after %d items: %w)", ErrDamaged, read.Total(), cause)
}
