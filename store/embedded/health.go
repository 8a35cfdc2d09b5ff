package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// health turns trouble with the disk, which Pebble would end the process for, into errors.
// A full disk passes once there is space again. Any other failure lasts until a restart.
type health struct {
	logger  *slog.Logger
	serving atomic.Bool
	current atomic.Pointer[spell]

	mu sync.Mutex
	// stalled counts the writes that are waiting for space.
	stalled int
	failed  bool
}

// spell is a time of good health, and the trouble that ended it.
type spell struct {
	ended   chan struct{}
	trouble atomic.Pointer[error]
}

var errDiskFull = errors.New("the store's disk is full")

const (
	retryWriteEvery = 100 * time.Millisecond
	// finishWithin is how long a write that is under way may take once the disk is full.
	finishWithin = time.Second
)

func isDiskFull(err error) bool { return errors.Is(err, syscall.ENOSPC) }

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
	if errors.Is(trouble, errDiskFull) {
		select {
		case <-done: // The journal's headroom took it.
			return nil
		case <-time.After(finishWithin):
		}
	}
	return trouble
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

func (h *health) stall(change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stalled += change
	switch {
	case h.failed:
	case h.stalled > 0:
		h.endSpell(errDiskFull)
	default:
		h.current.Store(&spell{ended: make(chan struct{})})
		h.logger.Info("the store's disk has space again")
	}
}

// persist repeats a write until the disk has space for it, so that Pebble never sees it fail.
func (h *health) persist(write func() error) error {
	err := write()
	if !isDiskFull(err) {
		return err
	}
	h.stall(+1)
	defer h.stall(-1)
	for isDiskFull(err) {
		time.Sleep(retryWriteEvery)
		err = write()
	}
	return err
}

// Infof, Errorf and Fatalf make health Pebble's logger.
func (h *health) Infof(string, ...any) {}

func (h *health) Errorf(format string, args ...any) {
	h.logger.Error("the store reported an error", "error", fmt.Sprintf(format, args...))
}

func (h *health) Fatalf(format string, args ...any) {
	cause := fmt.Errorf("the store failed, and masu must be restarted: %s", fmt.Sprintf(format, args...))
	if !h.serving.Load() {
		panic(cause)
	}
	h.fail(cause)
	select {} // Pebble must not go on.
}
