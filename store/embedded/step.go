package embedded

import (
	"context"
	"fmt"
	"sync"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// step is one operation under the store's lock, and its book.Rows.
type step struct {
	store    *Store
	accounts []*account
	hold     *masu.Hold
	// onlyHolds spares writing the accounts. What they hold is worked out from the open holds at the start.
	onlyHolds bool
}

var steps = sync.Pool{New: func() any { return new(step) }}

// do runs apply under the lock. If apply says that its answer must be durable, do then waits
// until all that it wrote or saw is synced. An error from apply means that it changed nothing.
func (s *Store) do(apply func(*step) (durable bool, err error)) error {
	s.mu.Lock()
	if err := s.enter(); err != nil {
		s.mu.Unlock()
		return err
	}
	defer s.busy.Done()
	t, _ := steps.Get().(*step)
	t.store = s
	durable, err := apply(t)
	for _, a := range t.accounts {
		s.accounts.unpin(a)
	}
	synced := s.lastSync()
	var own *commit
	if durable {
		s.pending.steps++
		own = s.commitAlone()
	}
	s.startCommitting()
	s.mu.Unlock()
	if own != nil {
		s.sendAlone(own)
	}
	clear(t.accounts)
	*t = step{accounts: t.accounts[:0]}
	steps.Put(t)

	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", err, masu.ErrNotApplied)
	case durable:
		return s.health.await(synced)
	}
	return nil
}

// Reserve implements masu.Store. Reads and refusals do not touch the disk.
func (s *Store) Reserve(_ context.Context, r *masu.Reservation) (receipt masu.Receipt, err error) {
	err = s.do(func(t *step) (durable bool, err error) {
		var keys [4]book.Key
		if _, err = t.load(book.AppendKeys(keys[:0], &r.Hold)...); err != nil {
			return false, err
		}
		if r.Hold.ID != "" && !r.Fresh {
			if t.hold, err = s.findHold(holdKey{r.Hold.User, r.Hold.ID}); err != nil {
				return false, err
			}
		}
		t.onlyHolds = r.Hold.State == masu.Open
		if receipt = book.Reserve(t, r); receipt.Outcome == masu.Stale {
			receipt.Record, err = s.findNote(noteKey{masu.RecordNote, r.Hold.User})
		}
		return receipt.Outcome != masu.Refused, err
	})
	return receipt, err
}

// Change implements masu.Store.
func (s *Store) Change(_ context.Context, c *masu.Change) (receipt masu.Receipt, err error) {
	err = s.do(func(t *step) (durable bool, err error) {
		for unlocked := true; unlocked && err == nil; {
			if t.hold, err = s.findHold(holdKey{c.User, c.ID}); err != nil || t.hold == nil {
				break
			}
			var keys [4]book.Key
			unlocked, err = t.load(book.AppendKeys(keys[:0], t.hold)...)
		}
		if err == nil {
			receipt = book.Change(t, c)
		}
		return true, err
	})
	return receipt, err
}

func (t *step) account(key book.Key) *account {
	for _, a := range t.accounts {
		if a.key == key {
			return a
		}
	}
	return nil
}

func (t *step) Account(key book.Key) *book.Account { return &t.account(key).Account }

func (t *step) Hold(_, _ string) *masu.Hold { return t.hold }

func (t *step) SaveAccount(key book.Key) {
	if !t.onlyHolds {
		t.store.save(t.account(key))
	}
}

func (t *step) SaveHold(hold *masu.Hold, was masu.HoldState) {
	s, key := t.store, holdKey{hold.User, hold.ID}
	if was != 0 && was != hold.State {
		s.key = holdKeyIn(s.key[:0], was, key)
		s.writing().delete(s.key)
	}
	kind := setRow
	if hold.State == masu.Open && s.openHolds[key] == nil {
		kind = insertRow
	}
	s.key, s.value = holdKeyIn(s.key[:0], hold.State, key), book.AppendHold(s.value[:0], hold)
	s.writing().add(write{kind, s.key, s.value})
	t.trackOpen(hold, was)
}

// trackOpen keeps an open hold in memory, and its accounts with it, since only there do they show what it holds.
func (t *step) trackOpen(hold *masu.Hold, was masu.HoldState) {
	key, pins := holdKey{hold.User, hold.ID}, 0
	if was == masu.Open {
		delete(t.store.openHolds, key)
		pins--
	}
	if hold.State == masu.Open {
		t.store.openHolds[key] = hold
		pins++
	}
	for _, a := range t.accounts {
		a.pins += pins
	}
}

func (t *step) AddTally(tally masu.Tally) {
	t.store.addTotal(tally)
	t.addUserTally(tally)
}

func (s *Store) addTotal(tally masu.Tally) {
	s.writing()
	s.pending.totals = addTally(s.pending.totals, tally)
}

func (t *step) addUserTally(tally masu.Tally) {
	s, a := t.store, t.account(book.Key{Name: tally.User})
	tally.Hour = tally.Hour.Day()
	s.key = userKey(timedKey(s.key[:0], userTallies, tally.Hour), tally.User)
	s.writeTally(tally)
	s.save(a)
	s.rank(a, tally.Hour.Month(), tally.Cost)
}
