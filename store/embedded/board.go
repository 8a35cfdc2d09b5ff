package embedded

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// board is a month's biggest spenders. While totals only rise, comparing each with the lowest member
// keeps it exact. A correction spoils it, and it is then rebuilt when it is next read.
type board struct {
	month   masu.Month
	members map[string]masu.Money
	// floor is at most the lowest member's total.
	floor masu.Money
	// spoils counts the corrections since the board was last exact.
	spoils int
	// partial says that some members' totals are unknown, so that any change spoils the board.
	partial bool
}

func (s *Store) board(month masu.Month) *board {
	b := s.boards[month]
	if b == nil {
		b = &board{month: month, members: map[string]masu.Money{}}
		s.boards[month] = b
	}
	return b
}

func (b *board) key(user string) []byte {
	return append(timedKey(nil, boardMembers, b.month.Start()), user...)
}

// loadBoards takes each member's total from their account, which has it unless they have moved on to a later month.
func (s *Store) loadBoards() error {
	s.boards = map[masu.Month]*board{}
	return scan(s.db, within(boardMembers), func(key, _ []byte) error {
		b, user := s.board(hourOfKey(key).Month()), string(key[timedPrefix:])
		if user == "" {
			b.spoils++
			return nil
		}
		var row accountRow
		err := get(s.db, accountKey(nil, book.Key{Name: user}), row.decode)
		b.members[user] = row.spent
		if row.month != b.month {
			b.partial = true
		}
		return err
	})
}

// rank follows a change in a user's total for a month. It needs the lock.
func (s *Store) rank(a *account, month masu.Month, change masu.Money) {
	if month > a.month {
		a.month, a.spent = month, 0
	}
	b := s.board(month)
	if month == a.month {
		if a.spent += change; change >= 0 && !b.partial {
			b.offer(s.writing(), a.key.Name, a.spent)
			return
		}
		if _, member := b.members[a.key.Name]; change < 0 && !member && b.spoils == 0 {
			return
		}
	}
	if b.spoils++; b.spoils == 1 {
		s.writing().set(b.key(""), nil)
	}
}

// offer enters a user's total if it is among the biggest. A nil backlog keeps nothing on disk.
func (b *board) offer(kept *backlog, user string, total masu.Money) {
	isFull := len(b.members) >= masu.MaxTopUsers
	if isFull && total <= b.floor {
		return
	}
	if old, member := b.members[user]; member {
		b.members[user] = max(old, total)
		return
	}
	if isFull {
		var lowest string
		b.floor = math.MaxInt64
		for member, spent := range b.members {
			if spent < b.floor {
				lowest, b.floor = member, spent
			}
		}
		if total <= b.floor {
			return
		}
		if delete(b.members, lowest); kept != nil {
			kept.delete(b.key(lowest))
		}
	}
	if b.members[user] = total; kept != nil {
		kept.set(b.key(user), nil)
	}
}

func (s *Store) topUsers(q masu.TallyQuery, emit func(masu.Tally) error) error {
	users, err := s.boardMembers(q.Month)
	if err == nil {
		err = s.catchUp(ledgerTables)
	}
	if err != nil {
		return err
	}
	totals, err := totalsOf(s.db, q.Month, users)
	if err != nil {
		return err
	}
	slices.SortFunc(totals, func(a, b masu.Tally) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.User, b.User))
	})
	for _, total := range totals[:min(len(totals), q.Limit)] {
		if err := emit(total); err != nil {
			return err
		}
	}
	return nil
}

// boardMembers lists a board, rebuilding it first if it is spoiled. Calls go on meanwhile: the board is
// emptied, gathers their totals as usual, and is then offered the best of a scan.
func (s *Store) boardMembers(month masu.Month) (users []string, err error) {
	s.rankings.Lock()
	defer s.rankings.Unlock()
	var spoils int
	err = s.do(func(*step) (bool, error) {
		b := s.board(month)
		users, spoils = slices.Collect(maps.Keys(b.members)), b.spoils
		if spoils > 0 {
			for _, user := range users {
				s.writing().delete(b.key(user))
			}
			b.members, b.floor, b.partial = map[string]masu.Money{}, 0, false
		}
		return spoils > 0, nil
	})
	if err != nil || spoils == 0 {
		return users, err
	}

	if err := s.catchUp(ledgerTables); err != nil {
		return nil, err
	}
	best := board{members: map[string]masu.Money{}}
	err = sampleUsers(s.db, masu.TallyQuery{Month: month, Limit: math.MaxInt}, func(total masu.Tally) error {
		best.offer(nil, total.User, total.Cost)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = s.do(func(*step) (bool, error) {
		b, kept := s.board(month), s.writing()
		for user, total := range best.members {
			b.offer(kept, user, total)
		}
		if b.spoils == spoils {
			b.spoils = 0
			kept.delete(b.key(""))
		}
		users = slices.Collect(maps.Keys(b.members))
		return true, nil
	})
	return users, err
}
