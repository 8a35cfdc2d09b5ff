// Package embedded is a masu.Store in a local folder, for one process. It is built on Pebble.
//
// A step is applied in memory under one lock, and then waits for a sync of the journal that it shares
// with every step that arrived meanwhile. Pebble gets the rows later, in bulk.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/masu/masu"
)

// Store is an open folder.
type Store struct {
	db      *pebble.DB
	journal *journal
	lock    *pebble.Lock
	health  *health

	// mu covers the fields up to closed. It is not held across a sync, nor while a call reads the disk.
	mu        sync.Mutex
	accounts  accountCache
	openHolds map[holdKey]*masu.Hold
	boards    map[masu.Month]*board
	// backlog takes the writes. The one before it is frozen until Pebble has it, and then spare.
	backlog, frozen, spare *backlog
	// pending gathers steps while the group before it, if there is one, is syncing.
	pending group
	syncing <-chan struct{}
	// committing says that some goroutine will see to the pending group, and crowded that the last had several steps.
	committing, crowded bool
	// key, value and tallies are scratch space.
	key, value []byte
	tallies    []masu.Tally
	closed     bool

	background sync.WaitGroup
	// busy counts the operations under way, which Close waits for.
	busy     sync.WaitGroup
	rankings sync.Mutex
}

var _ masu.Store = (*Store)(nil)

// Options adjust a Store. The zero value is ready to use.
type Options struct {
	// Logger hears of trouble with the disk. It defaults to slog.Default().
	Logger *slog.Logger
	// FS replaces the file system, for tests of crashes and of slow or full disks.
	FS vfs.FS
}

// ErrLocked reports that the folder is open elsewhere.
var ErrLocked = errors.New("the store is in use by another process; to run several, use Redis or PostgreSQL")

// OpenInMemory opens a store that keeps nothing, for tests and demonstrations.
func OpenInMemory() (*Store, error) { return Open("masu", Options{FS: vfs.NewMem()}) }

// Open opens the store in a folder, creating it if it is new.
func Open(dir string, options Options) (*Store, error) {
	s := &Store{health: newHealth(cmp.Or(options.Logger, slog.Default()))}
	opened := make(chan error, 1)
	err := s.health.watch(func() error {
		err := s.open(folder{cmp.Or(options.FS, vfs.Default), dir})
		opened <- err
		return err
	})
	if err != nil {
		// A start that a shortage holds up may yet finish, and must then let go of the folder.
		go func() {
			if <-opened == nil {
				_ = s.Close()
			}
		}()
		return nil, fmt.Errorf("opening the store %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) open(folder folder) (err error) {
	if s.lock, err = folder.lock(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = s.closeFiles() // The first error says more.
		}
	}()
	exists, err := folder.inspect()
	if err != nil {
		return err
	}
	if err := folder.checkSpace(); err != nil {
		return err
	}
	options := pebbleOptions(patientFS{folder.fs, s.health}, s.health)
	options.Lock, options.ErrorIfNotExists = s.lock, exists
	if s.db, err = pebble.Open(folder.dir, options); err != nil {
		// The system's own errors, such as a lack of permission, say nothing of the data, unless a file is missing.
		if errno := syscall.ENOENT; !errors.As(err, &errno) || errors.Is(errno, os.ErrNotExist) {
			err = damaged(err)
		}
		return err
	}
	if !exists {
		if err := folder.createJournal(); err != nil {
			return err
		}
		if err := folder.markFormat(); err != nil {
			return err
		}
	}
	if s.journal, err = folder.openJournal(s.health); err != nil {
		return err
	}
	if err := s.recoverBacklogs(); err != nil {
		return err
	}
	err = errors.Join(s.loadBoards(), s.loadOpenHolds())
	if err == nil || shortage(err) != nil || errors.Is(err, errFailed) {
		return err // Trouble with writing says nothing of the data.
	}
	return damaged(err)
}

func pebbleOptions(fs vfs.FS, h *health) *pebble.Options {
	options := &pebble.Options{
		FS:                 fs,
		Logger:             h,
		EventListener:      &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) { h.fail(damaged(info.Details)) }},
		FormatMajorVersion: pebble.FormatTableFormatV6,
		Merger:             tallyMerger,
		CacheSize:          56 << 20,
		// A full backlog is larger, and so goes to a table of its own without passing through a memtable.
		MemTableSize:                2 << 20,
		MemTableStopWritesThreshold: 16,
		// Each backlog touches accounts all over, so each compaction rewrites them all. Letting a dozen
		// backlogs gather, above few levels, does that much less often.
		L0CompactionThreshold: 24,
		LBaseMaxBytes:         256 << 20,
		L0StopWritesThreshold: 64,
	}
	for i := range options.Levels {
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		// With one index block to a table, finding an account takes one step less.
		options.Levels[i].IndexBlockSize = 256 << 10
		// Only the bottom level is large. The others are soon rewritten, and read the most.
		compression := sstable.NoCompression
		if i == len(options.Levels)-1 {
			compression = sstable.SnappyCompression
		}
		options.Levels[i].Compression = func() *sstable.CompressionProfile { return compression }
	}
	return options
}

func damaged(cause error) error {
	text, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("the store is damaged (%s); restore a backup into a new folder", text)
}

// enter begins an operation, which must then call s.busy.Done. It needs the lock.
func (s *Store) enter() error {
	if s.closed {
		return fmt.Errorf("the store is closed: %w", masu.ErrNotApplied)
	}
	if err := s.health.err(); err != nil {
		return fmt.Errorf("%w: %w", err, masu.ErrNotApplied)
	}
	s.busy.Add(1)
	return nil
}

// Close waits for the operations under way, and closes the folder. After trouble with the disk it gives
// the error, and the folder stays locked until the trouble passes. All that was acknowledged is in the journal.
func (s *Store) Close() error {
	s.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	s.busy.Wait()
	if err := s.health.err(); err != nil && shortage(err) == nil {
		return err
	}
	return s.health.watch(func() error {
		if stored := s.askCheckpoint(allTables); stored != nil {
			<-stored
		}
		s.background.Wait()
		// With its own log emptied too, the next start has nothing to replay.
		return errors.Join(s.db.Flush(), s.closeFiles())
	})
}

func (s *Store) closeFiles() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	if s.journal != nil {
		err = errors.Join(err, s.journal.close())
	}
	return errors.Join(err, s.lock.Close())
}
