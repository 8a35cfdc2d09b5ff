package embedded

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"github.com/masu/masu/store/internal/book"
)

// backlogSize is where a backlog is frozen, and a new one begun: about 25,000 gateway calls.
// A start after a crash replays two at most.
const backlogSize = 12 << 20

// checkpoint gives a backlog to Pebble, together with its number.
func checkpoint(db *pebble.DB, b *backlog) error {
	const batchOverhead = 64
	places, size := b.outcome(), batchOverhead
	for _, at := range places {
		w := b.writeAt(at)
		size += len(w.key) + len(w.value) + 1 + 2*binary.MaxVarintLen16
	}
	// A batch that is not indexed never fails to take a write.
	batch := db.NewBatchWithSize(size)
	defer batch.Close()
	for _, at := range places {
		switch w := b.writeAt(at); w.kind {
		case setRow, insertRow:
			_ = batch.Set(w.key, w.value, nil)
		case mergeRow:
			_ = batch.Merge(w.key, w.value, nil)
		case deleteRow:
			_ = batch.Delete(w.key, nil)
		case deleteRange:
			_ = batch.DeleteRange(w.key, w.value, nil)
		}
	}
	_ = batch.Set([]byte{lastCheckpoint}, book.AppendInts(nil, int64(b.number)), nil)
	return batch.Commit(pebble.Sync)
}

// recoverBacklogs gives Pebble what only the journal has, and begins the next backlog.
func (s *Store) recoverBacklogs() error {
	stored := uint64(firstBacklog - 1)
	err := get(s.db, []byte{lastCheckpoint}, func(value []byte) error {
		r := book.Reader{Rest: value}
		stored = uint64(r.Int())
		return r.Err()
	})
	if err != nil {
		return damaged(err)
	}
	backlogs, err := s.journal.backlogsAfter(stored)
	for i := 0; i < len(backlogs) && err == nil; i++ {
		stored, err = backlogs[i].number, checkpoint(s.db, backlogs[i])
	}
	s.backlog, s.spare = newBacklog(stored+1), newBacklog(0)
	return err
}

// mayFreeze needs the lock.
func (s *Store) mayFreeze() bool {
	return s.frozen == nil && (s.backlog.needed || len(s.backlog.writes) >= backlogSize)
}

// overfull says that Pebble has fallen behind, so that steps must wait for it. It needs the lock.
func (s *Store) overfull() bool { return s.frozen != nil && len(s.backlog.writes) >= backlogSize }

// storeFrozen runs once the journal has all of the frozen backlog.
func (s *Store) storeFrozen(frozen *backlog) {
	if err := checkpoint(s.db, frozen); err != nil {
		s.health.fail(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen, s.spare = nil, frozen
	close(frozen.stored)
	if s.mayFreeze() {
		s.writing()
		s.startCommitting()
	}
}
