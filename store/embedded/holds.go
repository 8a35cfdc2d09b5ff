package embedded

import (
	"cmp"
	"context"
	"slices"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

type holdKey struct{ user, id string }

func decodeHold(key, value []byte) (*masu.Hold, error) {
	user, id := splitHoldKey(key)
	return book.DecodeHold(user, id, value)
}

// loadOpenHolds brings every open hold into memory, where it stays until it ends.
func (s *Store) loadOpenHolds() error {
	s.openHolds = map[holdKey]*masu.Hold{}
	return scan(s.db, within(openHolds), func(key, value []byte) error {
		hold, err := decodeHold(key, value)
		if err != nil {
			return err
		}
		return s.do(func(t *step) (bool, error) {
			if _, err := t.load(book.AppendKeys(nil, hold)...); err != nil {
				return false, err
			}
			t.onlyHolds = true
			book.Rehold(t, hold)
			t.trackOpen(hold, 0)
			return false, nil
		})
	})
}

// findHold needs the lock, and lets go of it to read the disk, as only repeats and calls with an idempotency key do.
func (s *Store) findHold(key holdKey) (*masu.Hold, error) {
	if hold := s.openHolds[key]; hold != nil {
		return hold, nil
	}
	var rows [2][]byte
	err := s.read([][]byte{holdKeyIn(nil, masu.Settled, key), holdKeyIn(nil, masu.Expired, key)}, rows[:])
	for _, row := range rows {
		if err == nil && len(row) > 0 {
			return book.DecodeHold(key.user, key.id, row)
		}
	}
	// It may have been opened meanwhile.
	return s.openHolds[key], err
}

// Holds implements masu.Store.
func (s *Store) Holds(_ context.Context, q masu.HoldQuery) (holds []masu.Hold, err error) {
	switch {
	case q.ID != "":
		err = s.do(func(*step) (bool, error) {
			hold, err := s.findHold(holdKey{q.User, q.ID})
			if hold != nil {
				holds = append(holds, *hold)
			}
			return false, err
		})
	case q.User != "":
		holds, err = s.holdsOf(q.User, q.Limit)
	case q.State == masu.Open:
		err = s.do(func(*step) (bool, error) {
			for _, hold := range s.openHolds {
				if hold.Until <= q.To && len(holds) < q.Limit {
					holds = append(holds, *hold)
				}
			}
			return false, nil
		})
	default:
		holds, err = s.expiredHolds(q)
	}
	return holds, err
}

func (s *Store) holdsOf(user string, limit int) (holds []masu.Hold, err error) {
	// The open ones come first, so that one that ends meanwhile is met twice rather than never.
	open := map[string]*masu.Hold{}
	s.mu.Lock()
	for key, hold := range s.openHolds {
		if key.user == user {
			open[key.id] = hold
		}
	}
	s.mu.Unlock()
	if err := s.beginScan(tables(endedHolds, expiredHolds)); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	snapshot := s.db.NewSnapshot()
	defer snapshot.Close()
	keepNewest := func() {
		slices.SortFunc(holds, func(a, b masu.Hold) int { return cmp.Compare(b.Started, a.Started) })
		holds = holds[:min(len(holds), limit)]
	}
	for _, table := range [...]byte{endedHolds, expiredHolds} {
		shelves, err := prefixes(snapshot, within(table), 1+shelfLength)
		// The unsorted shelf comes first. Of the others, the newest are enough.
		for i, found := len(shelves)-1, 0; i >= 0 && found < limit && err == nil; i-- {
			err = scan(snapshot, within(append(append(shelves[i], user...), 0)...), func(key, value []byte) error {
				hold, err := decodeHold(key, value)
				if delete(open, hold.ID); shelfOf(hold.ID) != unsorted {
					found++
				}
				if holds = append(holds, *hold); len(holds) > 2*limit {
					keepNewest()
				}
				return err
			})
		}
		if err != nil {
			return nil, err
		}
	}
	for _, hold := range open {
		holds = append(holds, *hold)
	}
	keepNewest()
	return holds, nil
}

func (s *Store) expiredHolds(q masu.HoldQuery) (holds []masu.Hold, err error) {
	if err := s.beginScan(tables(expiredHolds)); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	err = scan(s.db, within(expiredHolds), func(key, value []byte) error {
		if len(holds) >= q.Limit {
			return errStop
		}
		hold, err := decodeHold(key, value)
		if q.From <= hold.Started && hold.Started < q.To {
			holds = append(holds, *hold)
		}
		return err
	})
	return holds, err
}
