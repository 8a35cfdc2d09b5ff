package embedded

import (
	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// account is an account in memory.
type account struct {
	accountRow
	key    book.Key
	loaded bool
	// pins counts the steps, open holds and pending groups that need the account to stay in memory.
	pins int
	// dirty says that the pending group will write the account.
	dirty bool
	// passing says that the account leaves memory as soon as nothing pins it.
	passing bool
}

// accountRow is an account as it is stored.
type accountRow struct {
	book.Account
	// spent is the user's total for their latest month, so that the board can be kept without a read.
	month masu.Month
	spent masu.Money
}

func (a *accountRow) append(row []byte) []byte {
	return book.AppendInts(a.Append(row), int64(a.month), int64(a.spent))
}

func (a *accountRow) decode(row []byte) error {
	r := book.Reader{Rest: row}
	*a = accountRow{Account: r.Account(), month: masu.Month(r.Int()), spent: masu.Money(r.Int())}
	return r.Err()
}

func (a *accountRow) isEmpty() bool { return a.month == 0 && a.Expires() == 0 }

// load pins accounts for a step, and reads those that are not in memory.
// It reports whether it may have let go of the lock to do so.
func (t *step) load(keys ...book.Key) (unlocked bool, err error) {
	s := t.store
	for _, key := range keys {
		if t.account(key) != nil {
			continue
		}
		a := s.accounts.pin(key)
		t.accounts = append(t.accounts, a)
		if a.loaded {
			continue
		}
		stored, err := s.readRow(accountKey(nil, key))
		// Another step may have loaded it meanwhile, and changed it.
		if unlocked = true; err == nil && !a.loaded && len(stored) > 0 {
			err = a.decode(stored)
			a.DropHeld()
		}
		if err != nil {
			return unlocked, err
		}
		a.loaded = true
	}
	return unlocked, nil
}

func (s *Store) save(a *account) {
	if !a.dirty {
		s.writing()
		a.dirty, s.pending.accounts = true, append(s.pending.accounts, a)
		a.pins++
	}
}

func (s *Store) writeAccount(a *account) {
	if s.key = accountKey(s.key[:0], a.key); a.isEmpty() {
		s.backlog.delete(s.key)
	} else {
		s.value = a.append(s.value[:0])
		s.backlog.set(s.key, s.value)
	}
	a.dirty = false
	s.accounts.unpin(a)
}
