package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// health turns trouble with the disk, which Pebble would end the process for, into errors.
// A shortage, of space or of file descriptors, passes. Any other failure lasts until a restart.
type health struct {
	logger  *slog.Logger
	current atomic.Pointer[spell]

	mu sync.Mutex
	// stalled counts the writes that are waiting out a shortage.
	stalled int
	failed  bool
}

// spell is a time of good health, and the trouble that ended it.
type spell struct {
	ended   chan struct{}
	trouble atomic.Pointer[error]
}

var (
	errDiskFull     = errors.New("the store's disk is full")
	errTooManyFiles = errors.New("the store cannot write: too many open files")
	errFailed       = errors.New("the store failed, and masu must be restarted")
)

const (
	retryWriteEvery = 100 * time.Millisecond
	// finishWithin is how long a write that is under way may take during a shortage.
	finishWithin = time.Second
)

// isDiskFull knows Windows's own errors too.
func isDiskFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || vfs.IsNoSpaceError(err) }

// shortage names the trouble behind an error, if it is one that passes.
func shortage(err error) error {
	switch {
	case err == nil:
	case isDiskFull(err), errors.Is(err, errDiskFull):
		return errDiskFull
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, errTooManyFiles):
		return errTooManyFiles
	}
	return nil
}

func newHealth(logger *slog.Logger) *health {
	h := &health{logger: logger}
	h.current.Store(&spell{ended: make(chan struct{})})
	return h
}

func (h *health) err() error {
	if trouble := h.current.Load().trouble.Load(); trouble != nil {
		return *trouble
	}
	return nil
}

// await waits for a write to finish, if there is one, or for trouble.
func (h *health) await(done <-chan struct{}) error {
	if done == nil {
		return nil
	}
	spell := h.current.Load()
	select {
	case <-done:
		return nil
	case <-spell.ended:
	}
	trouble := *spell.trouble.Load()
	if shortage(trouble) != nil {
		select {
		case <-done: // The journal's headroom took it.
			return nil
		case <-time.After(finishWithin):
		}
	}
	return trouble
}

// watch waits for work that trouble may hold up for good, and then leaves it to go on by itself.
func (h *health) watch(work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	for {
		select {
		case err := <-result:
			return err
		case <-time.After(finishWithin):
			if err := h.err(); err != nil {
				return err
			}
		}
	}
}

func (h *health) endSpell(trouble error) {
	if spell := h.current.Load(); spell.trouble.Swap(&trouble) == nil {
		close(spell.ended)
		h.logger.Error("the store is refusing calls", "error", trouble)
	}
}

func (h *health) fail(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failed = true
	h.endSpell(cause)
}

// stall refuses calls until its resume.
func (h *health) stall(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stalled++; !h.failed {
		h.endSpell(cause)
	}
}

func (h *health) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stalled--; h.stalled == 0 && !h.failed {
		h.current.Store(&spell{ended: make(chan struct{})})
		h.logger.Info("the store can write again")
	}
}

// persist repeats a write until a shortage has passed.
func (h *health) persist(write func() error) error {
	err := write()
	if shortage(err) == nil {
		return err
	}
	h.stall(shortage(err))
	defer h.resume()
	for shortage(err) != nil {
		time.Sleep(retryWriteEvery)
		err = write()
	}
	return err
}

// insist returns only if the write succeeds.
func (h *health) insist(write func() error) { h.haltOn(h.persist(write)) }

// haltOn stops its goroutine for good after an error, since Pebble must not go on.
func (h *health) haltOn(err error) {
	if err != nil {
		h.fail(fmt.Errorf("%w: %s", errFailed, err.Error()))
		select {}
	}
}

// Infof, Errorf and Fatalf make health Pebble's logger.
func (h *health) Infof(string, ...any) {}

func (h *health) Errorf(format string, args ...any) {
	h.logger.Error("the store reported an error", "error", fmt.Sprintf(format, args...))
}

func (h *health) Fatalf(format string, args ...any) { h.haltOn(fmt.Errorf(format, args...)) }
