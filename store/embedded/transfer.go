package embedded

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// Export implements masu.Store. It lists the store as it was at one moment.
func (s *Store) Export(ctx context.Context) iter.Seq2[masu.Item, error] {
	return sequence(s, allTables, func(emit func(masu.Item) error) error {
		snapshot := s.db.NewSnapshot()
		defer snapshot.Close()
		for _, table := range [...]byte{userAccounts, sharedAccounts, openHolds, endedHolds, expiredHolds, notes} {
			err := scan(snapshot, within(table), func(key, value []byte) error { return exportRow(key, value, emit) })
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
		}
		return errors.Join(exportTallies(snapshot, masu.ByHour, emit), exportTallies(snapshot, masu.ByDay, emit))
	})
}

func exportRow(key, value []byte, emit func(masu.Item) error) (err error) {
	var item masu.Item
	switch key[0] {
	case userAccounts, sharedAccounts:
		var row accountRow
		err = row.decode(value)
		for cell := range row.Cells(book.Key{Name: string(key[1:]), Shared: key[0] == sharedAccounts}) {
			if err == nil {
				err = emit(masu.Item{Cell: cell})
			}
		}
		return err
	case notes:
		item.Note = new(masu.Note)
		*item.Note, err = decodeNote(key, value)
	default:
		item.Hold, err = decodeHold(key, value)
	}
	if err != nil {
		return err
	}
	return emit(item)
}

func exportTallies(from pebble.Reader, view masu.View, emit func(masu.Item) error) error {
	return listTallies(from, masu.TallyQuery{View: view, To: math.MaxInt64}, func(tally masu.Tally) error {
		return emit(masu.Item{Tally: &tally})
	})
}

// Import implements masu.Store.
func (s *Store) Import(_ context.Context, items []masu.Item) error {
	for i, item := range items {
		if err := s.do(func(t *step) (bool, error) { return i == len(items)-1, t.restore(item) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *step) restore(item masu.Item) (err error) {
	switch {
	case item.Cell != nil:
		key := book.KeyOf(item.Cell.User, &masu.Counter{Name: item.Cell.Counter, Shared: item.Cell.User == ""})
		if _, err = t.load(key); err == nil {
			book.ImportCell(t, item.Cell)
		}
	case item.Hold != nil:
		if item.Hold.State == masu.Open {
			_, err = t.load(book.AppendKeys(nil, item.Hold)...)
		}
		if hold := *item.Hold; err == nil {
			book.ImportHold(t, &hold)
		}
	case item.Note != nil:
		if err = t.loadFor(item.Note); err == nil {
			t.saveNote(*item.Note)
		}
	case item.Tally == nil:
	case item.Tally.User == "":
		t.store.addTotal(*item.Tally)
	default:
		if _, err = t.load(book.Key{Name: item.Tally.User}); err == nil {
			t.addUserTally(*item.Tally)
		}
	}
	return err
}
