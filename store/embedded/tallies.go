package embedded

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// A row of the ledger is a list of tallies. Steps add to it without reading it, and Pebble sums
// the additions when it reads or compacts the row.
var tallyMerger = &pebble.Merger{
	Name: "masu.tallies",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		return &tallySum{lone: bytes.Clone(value)}, nil
	},
}

// tallySum lists tallies from the least to the most recently added to.
type tallySum struct {
	tallies []masu.Tally
	// lone is the first addition, left undecoded until there is a second. Compactions mostly meet none.
	lone []byte
}

func (m *tallySum) decodeLone() error {
	if lone := m.lone; lone != nil {
		m.lone = nil
		return m.MergeNewer(lone)
	}
	return nil
}

func (m *tallySum) MergeNewer(value []byte) error {
	return cmp.Or(m.decodeLone(), eachTally(value, func(tally masu.Tally) { m.tallies = addTally(m.tallies, tally) }))
}

func (m *tallySum) MergeOlder(value []byte) error {
	if err := m.decodeLone(); err != nil {
		return err
	}
	var older []masu.Tally
	err := eachTally(value, func(tally masu.Tally) {
		if i := indexTally(m.tallies, &tally); i >= 0 {
			m.tallies[i].Add(tally.Sums)
		} else {
			older = append(older, tally)
		}
	})
	m.tallies = slices.Insert(m.tallies, 0, older...)
	return err
}

func (m *tallySum) Finish(bool) ([]byte, io.Closer, error) {
	return appendTallies(m.lone, m.tallies), nil, nil
}

func indexTally(tallies []masu.Tally, tally *masu.Tally) int {
	for i := len(tallies) - 1; i >= 0; i-- {
		if t := &tallies[i]; t.Hour == tally.Hour && t.Model == tally.Model && t.Plan == tally.Plan {
			return i
		}
	}
	return -1
}

func addTally(tallies []masu.Tally, tally masu.Tally) []masu.Tally {
	if i := indexTally(tallies, &tally); i >= 0 {
		tally.Add(tallies[i].Sums)
		tallies = slices.Delete(tallies, i, i+1)
	}
	return append(tallies, tally)
}

func appendTallies(row []byte, tallies []masu.Tally) []byte {
	for i := range tallies {
		t := &tallies[i]
		row = book.AppendText(book.AppendText(row, t.Plan), t.Model)
		row = book.AppendInts(row, int64(t.Hour), t.Calls, t.Estimated, t.Tokens, t.OutputTokens, int64(t.Cost))
	}
	return row
}

func eachTally(row []byte, visit func(masu.Tally)) error {
	r := book.Reader{Rest: row}
	for len(r.Rest) > 0 {
		visit(masu.Tally{
			Plan: r.Name(), Model: r.Name(), Hour: masu.Hour(r.Int()),
			Sums: masu.Sums{Calls: r.Int(), Estimated: r.Int(), Tokens: r.Int(), OutputTokens: r.Int(), Cost: masu.Money(r.Int())},
		})
	}
	return r.Err()
}

// writeTally adds to the row at s.key. It needs the lock.
func (s *Store) writeTally(tally masu.Tally) {
	b, sum := s.writing(), tallySum{tallies: s.tallies[:0]}
	earlier, _ := b.find(s.key)
	_ = sum.MergeNewer(earlier) // It was encoded below.
	s.tallies = addTally(sum.tallies, tally)
	s.value = appendTallies(s.value[:0], s.tallies)
	b.add(write{mergeRow, s.key, s.value})
}

var ledgerTables = tables(userTallies, hourTallies)

// Tallies implements masu.Store.
func (s *Store) Tallies(_ context.Context, q masu.TallyQuery) iter.Seq2[masu.Tally, error] {
	return sequence(s, ledgerTables, func(emit func(masu.Tally) error) error {
		switch q.View {
		case masu.TopUsers:
			return s.topUsers(q, emit)
		case masu.SampleUsers:
			return sampleUsers(s.db, q, emit)
		default:
			return listTallies(s.db, q, emit)
		}
	})
}

// sequence runs a listing as an operation of the store. Emit returns errStop when the reader has had enough.
func sequence[T any](s *Store, scanned tableSet, list func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		stopped := false
		err := s.beginScan(scanned)
		if err == nil {
			defer s.busy.Done()
			err = list(func(value T) error {
				if stopped = stopped || !yield(value, nil); stopped {
					return errStop
				}
				return nil
			})
		}
		if err != nil && !stopped {
			var none T
			yield(none, err)
		}
	}
}

func listTallies(from pebble.Reader, q masu.TallyQuery, emit func(masu.Tally) error) error {
	visit := func(key, row []byte) (stop error) {
		var user string
		if key[0] == userTallies {
			user = string(key[userTallyPrefix:])
		}
		err := eachTally(row, func(tally masu.Tally) {
			if stop == nil && tally.Calls != 0 && q.From <= tally.Hour && tally.Hour <= q.To {
				tally.User = user
				stop = emit(tally)
			}
		})
		if err != nil {
			return err
		}
		return stop
	}
	if q.View == masu.ByHour {
		return scan(from, during(hourTallies, q.From, q.To), visit)
	}
	if q.User == "" {
		return scan(from, during(userTallies, q.From, q.To), visit)
	}
	days, err := prefixes(from, during(userTallies, q.From, q.To), timedPrefix)
	for i := 0; i < len(days) && err == nil; i++ {
		key := userKey(days[i], q.User)
		err = get(from, key, func(row []byte) error { return visit(key, row) })
	}
	return err
}
