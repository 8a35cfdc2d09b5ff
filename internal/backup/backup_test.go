package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
)

const smallCall = 3_000_000

var (
	clock  = time.Date(2027, time.January, 15, 12, 0, 0, 0, time.UTC)
	policy = masu.Policy{
		Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{
			{Name: "daily", Unit: masu.Requests, Amount: 1_000_000, Per: masu.PerDay},
			{Name: "monthly", Unit: masu.USD, Amount: 1e15, Per: masu.PerMonth},
		}}},
		Limits: []masu.Limit{{Name: "everyone", Unit: masu.USD, Amount: 1e17, Per: masu.PerMonth, By: []string{}}},
	}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func newEmbedded(t *testing.T) masu.Store {
	store, err := embedded.OpenInMemory()
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func newLimiter(t *testing.T, store masu.Store) *masu.Limiter {
	limiter, err := masu.New(store, policy, masu.Options{Now: func() time.Time { return clock }, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return limiter
}

// fill leaves every kind of item in a store, and holds in every state.
func fill(t *testing.T, store masu.Store, users int) {
	ctx := t.Context()
	limiter := newLimiter(t, store)
	var lapsed []masu.Change
	for i := range users {
		call := masu.Call{User: fmt.Sprintf("{花子} \"%d\"", i), Model: "m", Cost: smallCall + 1, Tokens: 1500, TTL: time.Hour}
		_, err := limiter.UpdateUser(ctx, call.User, func(u *masu.User) error { u.Timezone = "Asia/Tokyo"; return nil })
		must(t, err)
		_, err = limiter.Consume(ctx, call)
		must(t, err)
		call.IdempotencyKey = "key"
		held, err := limiter.Reserve(ctx, call)
		must(t, err)
		switch i % 4 {
		case 1:
			_, err = limiter.Settle(ctx, held.Hold, masu.Spend{Cost: 7, Tokens: 9, OutputTokens: 4})
		case 2:
			_, err = limiter.Release(ctx, held.Hold)
		case 3:
			_, id, _ := strings.Cut(held.Hold, ".")
			at := masu.Millis(clock.Add(time.Hour).UnixMilli())
			lapsed = append(lapsed, masu.Change{User: call.User, ID: id, To: masu.Expired, Now: at, Until: at + 1e9})
		}
		must(t, err)
	}
	must(t, limiter.Close())
	for _, change := range lapsed {
		_, err := store.Change(ctx, &change)
		must(t, err)
	}
}

// contents lists a store's items, and also what a backup leaves it to rebuild.
func contents(t *testing.T, store masu.Store) (lines []string) {
	add := func(value any, err error) {
		must(t, err)
		text, err := json.Marshal(value)
		must(t, err)
		lines = append(lines, string(text))
	}
	limiter := newLimiter(t, store)
	defer limiter.Close()
	for item, err := range store.Export(t.Context()) {
		add(item, err)
		if item.Note != nil && item.Note.Kind == masu.RecordNote {
			usage, err := limiter.Usage(t.Context(), masu.Call{User: item.Note.Key})
			add(fmt.Sprint(usage.User, usage.Limits), err)
		}
	}
	for tally, err := range store.Tallies(t.Context(), masu.TallyQuery{View: masu.SampleUsers, Month: 202701, Limit: 10_000}) {
		add(tally, err)
	}
	slices.Sort(lines)
	return lines
}

func same(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got  %s\nwant %s", got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d lines, want %d", len(got), len(want))
	}
}

func backUp(t *testing.T, store masu.Store) []byte {
	var file bytes.Buffer
	_, err := Write(t.Context(), &file, store, nil)
	must(t, err)
	return file.Bytes()
}

func restore(t *testing.T, store masu.Store, file []byte) error {
	_, err := Restore(t.Context(), store, bytes.NewReader(file), nil)
	return err
}

func TestARestoredStoreIsTheSame(t *testing.T) {
	from, to := newEmbedded(t), newEmbedded(t)
	fill(t, from, 400)
	must(t, restore(t, to, backUp(t, from)))
	must(t, CheckWhole(t.Context(), to))
	same(t, contents(t, to), contents(t, from))
	is(t, restore(t, to, backUp(t, from)), ErrNotEmpty)
	same(t, contents(t, to), contents(t, from))
}

func TestDamageIsFoundBeforeAnythingIsWritten(t *testing.T) {
	from, to := newEmbedded(t), newEmbedded(t)
	fill(t, from, 2)
	file := backUp(t, from)
	plain := decompress(t, file)
	for i := range file {
		is(t, restore(t, to, file[:i]), ErrDamaged)
		flipped := slices.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		// A few bits of a frame do not bear on what it holds.
		if _, err := Verify(t.Context(), bytes.NewReader(flipped), nil); err == nil && decompress(t, flipped) != plain {
			t.Fatalf("a change to byte %d went unnoticed", i)
		}
	}
	lines := strings.SplitAfter(plain, "\n")
	for _, other := range [][]byte{
		[]byte(plain), slices.Concat(file, file), append(slices.Clone(file), 'x'),
		compress(t, lines[0]+strings.Join(lines[2:], "")),
		compress(t, lines[0]+"{}\n"+strings.Join(lines[1:], "")),
		compress(t, lines[0]+`{"hold":{"state":1,"counters":[{"unit":9}]}}`+"\n"+`{"end":{"holds":1}}`+"\n"),
		compress(t, lines[0]+strings.Repeat(" ", longestLine+1)),
	} {
		is(t, restore(t, to, other), ErrDamaged)
	}
	same(t, contents(t, to), nil)
}

func compress(t *testing.T, text string) []byte {
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	return encoder.EncodeAll([]byte(text), nil)
}

func decompress(t *testing.T, file []byte) string {
	decoder, err := zstd.NewReader(nil)
	must(t, err)
	defer decoder.Close()
	text, err := decoder.DecodeAll(file, nil)
	must(t, err)
	return string(text)
}

func TestReadsFormatVersion1AndRefusesNewer(t *testing.T) {
	text, err := os.ReadFile("testdata/format1.jsonl")
	must(t, err)
	newer := strings.Replace(string(text), `"version":1`, `"version":2`, 1)
	store := newEmbedded(t)
	if err := restore(t, store, compress(t, newer)); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Fatalf("a newer backup gave %v", err)
	}
	must(t, restore(t, store, compress(t, string(text))))
	restored := contents(t, store)
	for line := range strings.SplitSeq(string(text), "\n") {
		if item := !strings.Contains(line, `"format"`) && !strings.Contains(line, `"end"`) && line != ""; item && !slices.Contains(restored, line) {
			t.Errorf("the store lacks %s", line)
		}
	}
}

var errBroken = errors.New("broken")

// breaking fails after its first import, or at the end of an export.
type breaking struct {
	masu.Store
	imports int
}

func (b *breaking) Import(ctx context.Context, items []masu.Item) error {
	if b.imports++; b.imports > 1 {
		return errBroken
	}
	return b.Store.Import(ctx, items)
}

type unreadable struct{ masu.Store }

func (u unreadable) Export(ctx context.Context) iter.Seq2[masu.Item, error] {
	return func(yield func(masu.Item, error) bool) {
		u.Store.Export(ctx)(yield)
		yield(masu.Item{}, errBroken)
	}
}

func TestInterruptionsCannotBeMistakenForSuccess(t *testing.T) {
	from, to := newEmbedded(t), newEmbedded(t)
	fill(t, from, 400)
	file := backUp(t, from)
	is(t, restore(t, &breaking{Store: to}, file), errBroken)
	is(t, CheckWhole(t.Context(), to), ErrPartial)
	is(t, restore(t, to, file), ErrPartial)
	_, err := Write(t.Context(), &bytes.Buffer{}, to, nil)
	is(t, err, ErrPartial)

	var cut bytes.Buffer
	_, err = Write(t.Context(), &cut, unreadable{from}, nil)
	is(t, err, errBroken)
	_, err = Verify(t.Context(), &cut, nil)
	is(t, err, ErrDamaged)
}

func TestProgressIsReported(t *testing.T) {
	store, items := newEmbedded(t), make([]masu.Item, 2*progressEvery+1)
	for i := range items {
		items[i].Note = &masu.Note{Kind: "k", Key: fmt.Sprint(i), Value: []byte("v"), Version: 1, Expires: masu.Never}
	}
	must(t, store.Import(t.Context(), items))
	var heard []int64
	hear := func(counts Counts) { heard = append(heard, counts.Total()) }
	var file bytes.Buffer
	_, err := Write(t.Context(), &file, store, hear)
	must(t, err)
	counts, err := Restore(t.Context(), newEmbedded(t), bytes.NewReader(file.Bytes()), hear)
	must(t, err)
	if hear(counts); !slices.Equal(heard, []int64{10_000, 20_000, 10_000, 20_000, 20_001}) {
		t.Errorf("heard %v", heard)
	}
}

func TestABackupUnderLoadHasEveryEarlierCall(t *testing.T) { backUpUnderLoad(t, newEmbedded(t), true) }

// backUpUnderLoad checks that a backup has the calls that ended before it, and none twice.
// In a snapshot, the counters, the holds and the ledger also agree with each other.
func backUpUnderLoad(t *testing.T, from masu.Store, snapshot bool) {
	limiter := newLimiter(t, from)
	defer limiter.Close()
	var begun, ended atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for range 16 {
		load.Go(func() {
			for !stop.Load() {
				if _, err := limiter.Consume(t.Context(), masu.Call{User: fmt.Sprint(begun.Add(1) % 300), Cost: smallCall}); err != nil {
					t.Error(err)
					return
				}
				ended.Add(1)
			}
		})
	}
	for ended.Load() < 3000 && !t.Failed() {
		time.Sleep(time.Millisecond)
	}
	least := ended.Load()
	var file bytes.Buffer
	_, err := Write(t.Context(), &file, from, nil)
	most := begun.Load()
	stop.Store(true)
	load.Wait()
	must(t, err)

	to := newEmbedded(t)
	must(t, restore(t, to, file.Bytes()))
	calls := map[string]int64{}
	for item, err := range to.Export(t.Context()) {
		switch must(t, err); {
		case item.Hold != nil:
			calls["holds"]++
		case item.Cell != nil && item.Cell.User == "":
			calls["the shared budget"] += item.Cell.Used / smallCall
		case item.Cell != nil && item.Cell.Used%smallCall == 0:
			calls["users' money"] += item.Cell.Used / smallCall
		case item.Tally != nil && item.Tally.User == "":
			calls["the ledger's hours"] += item.Tally.Calls
		case item.Tally != nil:
			calls["the ledger's users"] += item.Tally.Calls
		}
	}
	for _, n := range calls {
		if len(calls) != 5 || n < least || n > most || (snapshot && n != calls["holds"]) {
			t.Fatalf("want between %d and %d calls in each, got %v", least, most, calls)
		}
	}
}
