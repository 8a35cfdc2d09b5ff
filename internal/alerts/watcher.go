// Package alerts watches the limiter's events. It notes who is near a limit, tells webhooks,
// and counts refusals. All that it keeps is in the store's notes, so every node sees the same.
package alerts

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/masu/masu"
)

// Options are what a Watcher keeps for its whole life. The zero value is ready to use.
type Options struct {
	// Retention is how long the counts of refusals are kept: 90 days by default.
	Retention time.Duration
	// Delivered, if set, hears how each try at a webhook ended: "delivered", "failed" or "abandoned".
	Delivered func(outcome string)
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Now is the clock, for tests.
	Now func() time.Time
}

const (
	// maxSeen bounds the memory of alerts already raised. Forgetting one costs only a read of the store.
	maxSeen = 50_000
	// maxPending bounds the alerts that wait for the store. One that finds no room is raised by a later call.
	maxPending = 20_000
	// ExhaustedFrom is the percentage of a limit from which a refusal means that it is used up:
	// money and tokens rarely land exactly on the limit.
	ExhaustedFrom = 80

	raiseEvery   = 250 * time.Millisecond
	countEvery   = 3 * time.Second
	closeTimeout = 5 * time.Second
)

// Watcher turns events into notes and webhooks. It is safe for concurrent use.
type Watcher struct {
	store   masu.Store
	options Options
	rules   atomic.Pointer[rules]

	seed maphash.Seed
	seen *lru.Cache[uint64, sighting]

	pendingMu sync.Mutex
	pending   []*pendingAlert
	// raising is held while pending alerts are written, so that Flush waits for those under way.
	raising sync.Mutex

	refusals *refusalCounts
	outbox   outbox

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// window identifies one limit of one user, or one shared limit, for as long as its alerts are not repeated.
// A bigger limit, or the new counter of a user who was reset, starts afresh.
type window struct {
	user, name, counter string
	limit, start        int64
}

// sighting is the highest threshold that has been raised for a window.
type sighting struct {
	threshold int
	// lapses is set for a rolling limit, whose window has no fixed start.
	lapses masu.Millis
}

// New starts a watcher. Close it after the limiter and before the store.
func New(store masu.Store, settings Settings, options Options) (*Watcher, error) {
	options.Retention = cmp.Or(options.Retention, 90*24*time.Hour)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Delivered == nil {
		options.Delivered = func(string) {}
	}
	w := &Watcher{store: store, options: options, seed: maphash.MakeSeed(), refusals: newRefusalCounts()}
	if err := w.Configure(settings); err != nil {
		return nil, err
	}
	w.seen, _ = lru.New[uint64, sighting](maxSeen) // It fails only for a size below one.
	w.outbox.client = newClient()

	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	w.stopped.Go(func() { w.every(ctx, raiseEvery, w.raisePending) })
	w.stopped.Go(func() { w.every(ctx, countEvery, w.saveRefusalsIfDue) })
	w.stopped.Go(func() { w.every(ctx, deliverEvery, w.startDeliveries) })
	return w, nil
}

// Configure replaces the settings. Faulty ones change nothing.
func (w *Watcher) Configure(settings Settings) error {
	r, err := settings.compile()
	if err == nil {
		w.rules.Store(r)
	}
	return err
}

// Observe takes an event of the limiter's. It never waits for the store or the network.
func (w *Watcher) Observe(e *masu.Event) {
	if e.Refusal != nil {
		w.refusals.add(w.options.Now(), Reason{Plan: e.Plan, Limit: e.Refusal.Limit, Code: e.Refusal.Code})
	} else {
		w.refusals.noteWrite()
	}
	thresholds := w.rules.Load().thresholds
	for i := range e.Limits {
		switch s := &e.Limits[i]; {
		case s.WouldRefuse:
			w.refusals.add(w.options.Now(), Reason{Plan: e.Plan, Limit: s.Name, Code: masu.LimitReached, Shadow: true})
		case len(thresholds) == 0 || s.Shadow || s.Unit == masu.Concurrent || s.Limit == 0:
		case exhausts(e.Refusal, s):
			w.sight(e, s, thresholds)
		case reaches(s, thresholds[0]):
			reached := 1
			for reached < len(thresholds) && reaches(s, thresholds[reached]) {
				reached++
			}
			w.sight(e, s, thresholds[:reached])
		}
	}
}

func exhausts(refusal *masu.Refusal, s *masu.Status) bool {
	return refusal != nil && refusal.Code == masu.LimitReached && refusal.Limit == s.Name && reaches(s, ExhaustedFrom)
}

// reaches looks only at what is used: most of a hold is given back.
func reaches(s *masu.Status, percent int) bool {
	usedHigh, usedLow := bits.Mul64(uint64(max(s.Used, 0)), 100)
	high, low := bits.Mul64(uint64(s.Limit), uint64(percent))
	return usedHigh > high || (usedHigh == high && usedLow >= low)
}

// sight queues an alert for each of the thresholds that this node has not yet raised for the window.
func (w *Watcher) sight(e *masu.Event, s *masu.Status, thresholds []int) {
	of := window{name: s.Name, counter: s.Counter, limit: s.Limit}
	if !s.Shared {
		of.user = e.User
	}
	if !s.Rolling {
		of.start = s.StartsAt.Unix()
	}
	key := maphash.Comparable(w.seed, of)
	seen, _ := w.seen.Get(key)
	if s.Rolling && seen.lapses <= millis(s.StartsAt.Add(s.Length)) {
		seen = sighting{lapses: millis(s.StartsAt.Add(2 * s.Length))}
	}
	highest := thresholds[len(thresholds)-1]
	if seen.threshold >= highest {
		return
	}

	now := w.options.Now()
	w.pendingMu.Lock()
	defer w.pendingMu.Unlock()
	if len(w.pending) >= maxPending {
		return
	}
	for _, threshold := range thresholds {
		if threshold > seen.threshold {
			w.pending = append(w.pending, &pendingAlert{of: of, alert: newAlert(e, s, threshold, now)})
		}
	}
	w.seen.Add(key, sighting{highest, seen.lapses})
}

// lapseWith makes this node forget a rolling window as soon as the earlier alert of another node lapses.
func (w *Watcher) lapseWith(of window, earlier *Alert) {
	key := maphash.Comparable(w.seed, of)
	if seen, ok := w.seen.Peek(key); ok && earlier.Rolling {
		w.seen.Add(key, sighting{seen.threshold, min(seen.lapses, millis(earlier.Until))})
	}
}

// Flush writes to the store the alerts and the counts of refusals that are still only in memory.
func (w *Watcher) Flush(ctx context.Context) error {
	return errors.Join(w.raisePending(ctx), w.saveRefusals(ctx))
}

// Close stops the background work and flushes. Webhooks that are still to be sent stay in the store.
func (w *Watcher) Close() error {
	w.stop()
	w.stopped.Wait()
	w.outbox.client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return w.Flush(ctx)
}

func (w *Watcher) every(ctx context.Context, interval time.Duration, work func(context.Context) error) {
	for tick, logged := time.Tick(interval), false; ctx.Err() == nil; {
		select {
		case <-tick:
			err := work(ctx)
			if err != nil && !logged && ctx.Err() == nil {
				w.options.Logger.WarnContext(ctx, "alerts are waiting for the store", "error", err)
			}
			logged = err != nil
		case <-ctx.Done():
		}
	}
}

func millis(t time.Time) masu.Millis { return masu.Millis(t.UnixMilli()) }
