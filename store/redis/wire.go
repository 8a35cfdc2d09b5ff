package redis

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// billion splits a sum into the pair that Lua keeps exactly.
const billion = 1_000_000_000

// writer makes the little-endian fields that Lua's struct library reads.
// It notes a value that they cannot hold, and never rounds one.
type writer struct {
	row []byte
	err error
}

func (w *writer) require(ok bool, what string, value int64) {
	if !ok && w.err == nil {
		w.err = fmt.Errorf("redis: %s, %d, is out of range: %w", what, value, masu.ErrNotApplied)
	}
}

func (w *writer) raw(text string) { w.row = append(w.row, text...) }

func (w *writer) bytes(values ...byte) { w.row = append(w.row, values...) }

// integer writes the format "i" or "I" with a size.
func (w *writer) integer(value int64, size int) {
	w.require(value>>(8*size-1) == value>>63, "a number or length", value)
	w.row = binary.LittleEndian.AppendUint64(w.row, uint64(value))[:len(w.row)+size]
}

func (w *writer) exact(value int64) int64 {
	w.require(-int64(masu.Never) <= value && value <= int64(masu.Never), "a time or amount", value)
	return value
}

// numbers writes the format "d" for each value.
func (w *writer) numbers(values ...int64) {
	for _, value := range values {
		w.row = binary.LittleEndian.AppendUint64(w.row, math.Float64bits(float64(w.exact(value))))
	}
}

// The sizes of the lengths of the formats "Hc0" and "I4c0".
const short, long = 2, 4

func (w *writer) text(size int, text string) {
	w.integer(int64(len(text)), size)
	w.raw(text)
}

// nested writes, as one text, whatever write does.
func (w *writer) nested(size int, write func()) {
	start := len(w.row)
	w.integer(0, size)
	write()
	length := len(w.row) - start - size
	w.require(length>>(8*size-1) == 0, "a length", int64(length))
	for i := range size {
		w.row[start+i] = byte(length >> (8 * i))
	}
}

func (w *writer) sums(s masu.Sums) {
	w.integer(s.Calls, 6)
	w.integer(s.Estimated, 6)
	for _, sum := range [...]int64{s.Tokens, s.OutputTokens, int64(s.Cost)} {
		w.integer(sum/billion, 5)
		w.integer(sum%billion, 4)
	}
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// reader takes fields off a row. After a fault it gives zero values, and err reports it.
type reader struct {
	rest    []byte
	damaged bool
}

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) err() error {
	if r.damaged {
		return book.ErrDamaged
	}
	return nil
}

func (r *reader) take(size int) []byte {
	if size < 0 || size > len(r.rest) {
		r.rest, r.damaged = nil, true
		return nil
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) unsigned(size int) int64 {
	var buffer [8]byte
	copy(buffer[:], r.take(size))
	return int64(binary.LittleEndian.Uint64(buffer[:]))
}

func (r *reader) byte() byte { return byte(r.unsigned(1)) }

func (r *reader) integer(size int) int64 {
	unused := 64 - 8*size
	return r.unsigned(size) << unused >> unused
}

func (r *reader) bigEndian(size int) (value int64) {
	for _, b := range r.take(size) {
		value = value<<8 | int64(b)
	}
	return value
}

func (r *reader) number() int64 {
	return int64(math.Float64frombits(uint64(r.unsigned(8))))
}

func (r *reader) text(size int) []byte { return r.take(int(r.unsigned(size))) }

func (r *reader) sums() masu.Sums {
	return masu.Sums{Calls: r.integer(6), Estimated: r.integer(6), Tokens: r.sum(), OutputTokens: r.sum(), Cost: masu.Money(r.sum())}
}

// sum joins a pair of the ledger's. Like masu.Sums, it stops at the largest int64.
func (r *reader) sum() int64 {
	billions, rest := r.integer(5), r.integer(4)
	if billions > (math.MaxInt64-max(rest, 0))/billion {
		return math.MaxInt64
	}
	return billions*billion + rest
}
