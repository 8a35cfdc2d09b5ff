package embedded

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// sweepBatch is how many rows a sweep removes between syncs.
const sweepBatch = 1000

// Sweep implements masu.Store.
func (s *Store) Sweep(ctx context.Context, now masu.Millis, oldest masu.Month) error {
	if err := s.beginScan(allTables); err != nil {
		return err
	}
	defer s.busy.Done()
	sweeper := sweeper{s, now, oldest}
	err := errors.Join(
		sweeper.table(ctx, endedHolds, sweeper.holdIsOld, sweeper.removeHold),
		sweeper.table(ctx, expiredHolds, sweeper.holdIsOld, sweeper.removeHold),
		sweeper.table(ctx, notes, sweeper.noteIsOld, sweeper.removeNote),
		sweeper.table(ctx, userAccounts, sweeper.accountIsOld, sweeper.pruneAccount),
		sweeper.table(ctx, sharedAccounts, sweeper.accountIsOld, sweeper.pruneAccount),
	)
	if err != nil {
		return err
	}
	return s.do(sweeper.removeMonths)
}

type sweeper struct {
	*Store
	now    masu.Millis
	oldest masu.Month
}

// table finds old rows without the lock, and removes each in a step of its own, so that calls go on.
func (s sweeper) table(ctx context.Context, table byte, isOld func(key, value []byte) (bool, error), remove func(*step, []byte) error) error {
	removed := 0
	return scan(s.db, within(table), func(key, value []byte) error {
		if old, err := isOld(key, value); err != nil || !old {
			return errors.Join(err, ctx.Err())
		}
		removed++
		return s.do(func(t *step) (bool, error) { return removed%sweepBatch == 0, remove(t, bytes.Clone(key)) })
	})
}

func (s sweeper) holdIsOld(_, value []byte) (bool, error) {
	hold, err := book.DecodeHold("", "", value)
	return hold.Until < s.now, err
}

// removeHold need not look again: an ended hold is never rewritten in place.
func (s sweeper) removeHold(_ *step, key []byte) error {
	s.writing().delete(key)
	return nil
}

func (s sweeper) noteIsOld(key, value []byte) (bool, error) {
	note, err := decodeNote(key, value)
	return note.Expires < s.now && note.Kind != masu.RecordNote, err
}

func (s sweeper) removeNote(t *step, key []byte) error {
	kind, name := splitPairKey(key)
	note, err := s.findNote(noteKey{kind, name})
	if err == nil && note.Expires < s.now {
		t.saveNote(masu.Note{Kind: kind, Key: name})
	}
	return err
}

func (s sweeper) prune(a *accountRow) (changed bool) {
	if a.month != 0 && a.month < s.oldest {
		a.month, a.spent, changed = 0, 0, true
	}
	return a.Prune(s.now) || changed
}

func (s sweeper) accountIsOld(_, value []byte) (bool, error) {
	var row accountRow
	err := row.decode(value)
	return s.prune(&row), err
}

func (s sweeper) pruneAccount(t *step, key []byte) error {
	name := book.Key{Name: string(key[1:]), Shared: key[0] == sharedAccounts}
	if _, err := t.load(name); err != nil {
		return err
	}
	if a := t.account(name); s.prune(&a.accountRow) {
		s.save(a)
	}
	return nil
}

func (s sweeper) removeMonths(*step) (bool, error) {
	for _, table := range [...]byte{userTallies, hourTallies, boardMembers} {
		bounds := within(table)
		bounds.UpperBound = timedKey(nil, table, s.oldest.Start())
		// A range deletion slows later reads, so none is written unless it has work to do.
		old, err := prefixes(s.db, bounds, 1)
		if err != nil {
			return true, err
		}
		if len(old) > 0 {
			s.writing().add(write{deleteRange, bounds.LowerBound, bounds.UpperBound})
		}
	}
	maps.DeleteFunc(s.boards, func(month masu.Month, _ *board) bool { return month < s.oldest })
	return true, nil
}
