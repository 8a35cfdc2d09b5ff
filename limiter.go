package masu

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Limiter judges calls. It is safe for concurrent use, and any number of limiters may share a store.
type Limiter struct {
	store   Store
	options Options
	book    atomic.Pointer[rulebook]
	// records only saves a round trip: the store checks the version on every step.
	records *lru.Cache[string, *record]
	// answers are the decisions of the latest keyed calls, by attempt.
	answers *lru.Cache[string, Decision]
	running runningHolds

	upkeep    sync.Mutex
	lastSweep time.Time
	stop      context.CancelFunc
	stopped   sync.WaitGroup
}

// Options adjust a Limiter. The zero value is ready to use.
type Options struct {
	// Directory, if set, is asked on every call for whatever the call leaves out, so it should cache.
	Directory func(ctx context.Context, user string) (Member, error)
	// Observe, if set, hears of every decision and settlement. It must return quickly.
	Observe func(Event)
	// Lease is how long the holds of a dead process stay open: 30 seconds by default.
	Lease time.Duration
	// Wait is how long a quoted call waits for running calls to leave it room: 2 seconds by default.
	// A negative value means not at all.
	Wait time.Duration
	// Retention is how long the ledger and the audit log are kept at least: 90 days by default.
	Retention time.Duration
	// Logger gets operator changes and failures of background work. It defaults to slog.Default().
	Logger *slog.Logger
	// Now is the clock, for tests.
	Now func() time.Time
}

// Member is what an application's own records say of a user. Any field may be left out.
type Member struct {
	Plan   string
	Zone   *time.Location
	Anchor time.Time
}

// Event is a step that the limiter took: an admission, a refusal or the end of a hold.
type Event struct {
	Decision
	Model    string
	Provider string
	Metadata map[string]string
	// Ended says that a hold ended, as opposed to a call being judged.
	Ended bool
	// Spend is what the step recorded in the ledger, if State is Settled or Expired.
	Spend Spend
}

const cachedRecords = 100_000

// New starts a limiter. Close it before closing the store.
func New(store Store, policy Policy, options Options) (*Limiter, error) {
	options.Lease = cmp.Or(options.Lease, 30*time.Second)
	options.Wait = cmp.Or(options.Wait, 2*time.Second)
	options.Retention = cmp.Or(options.Retention, 90*24*time.Hour)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Lease < time.Second || options.Retention < 0 {
		return nil, invalid("the lease must be at least a second, and the retention above zero")
	}
	l := &Limiter{store: store, options: options, lastSweep: options.Now().Add(firstSweep - sweepEvery)}
	if err := l.SetPolicy(policy); err != nil {
		return nil, err
	}
	// These fail only for a size below one.
	l.records, _ = lru.New[string, *record](cachedRecords)
	l.answers, _ = lru.New[string, Decision](cachedAnswers)
	l.running.holds = map[string]*runningHold{}

	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.stopped.Go(func() { l.every(ctx, tendEvery, l.tendHolds) })
	l.stopped.Go(func() { l.every(ctx, firstSweep, l.sweepIfDue) })
	return l, nil
}

// SetPolicy replaces the policy, keeping all usage. A faulty policy changes nothing.
func (l *Limiter) SetPolicy(policy Policy) error {
	book, err := compile(policy)
	if err == nil {
		l.book.Store(book)
	}
	return err
}

// Now gives the time in the service's zone.
func (l *Limiter) Now() time.Time { return l.options.Now().In(l.book.Load().zone) }

// Consume checks a call and counts it in one step: one request, and its Cost and Tokens.
func (l *Limiter) Consume(ctx context.Context, call Call) (Decision, error) {
	call.Quote, call.TTL = nil, 0
	return l.admit(ctx, call, Settled)
}

// Reserve checks a call and holds one request and the most that it can use.
// The caller then ends the hold with Settle or Release.
func (l *Limiter) Reserve(ctx context.Context, call Call) (Decision, error) {
	return l.admit(ctx, call, Open)
}

// Usage reads the caller's standing and counts nothing. It has a Refusal only if the caller is Forbidden.
func (l *Limiter) Usage(ctx context.Context, call Call) (Decision, error) {
	if err := l.complete(ctx, &call); err != nil {
		return Decision{}, err
	}
	return l.usage(ctx, &call, call.UserID(), true)
}

// UsageOf is Usage for an operator, who may also name a visitor by its ID.
func (l *Limiter) UsageOf(ctx context.Context, user, plan string) (Decision, error) {
	return l.Usage(ctx, callBy(user, plan))
}

func (l *Limiter) usage(ctx context.Context, call *Call, user string, survey bool) (Decision, error) {
	for rec := l.cachedRecord(user); ; {
		now := l.options.Now()
		t := l.book.Load().termsFor(call, user, rec, now, survey)
		read := &Reservation{Hold: Hold{User: user, Counters: t.counters}, Read: true, RecordVersion: rec.version, Now: millis(now)}
		receipt, err := l.store.Reserve(ctx, read)
		if err != nil {
			return Decision{}, err
		}
		if receipt.Outcome != Stale {
			d := standing{t, receipt.Balances}.decision()
			d.Refusal = t.barred
			return d, nil
		}
		if rec, err = l.cacheRecord(user, receipt.Record); err != nil {
			return Decision{}, err
		}
	}
}

// complete checks a call, and fills it in from the directory.
func (l *Limiter) complete(ctx context.Context, call *Call) error {
	if err := call.check(); err != nil || l.options.Directory == nil || call.User == "" {
		return err
	}
	member, err := l.options.Directory(ctx, call.User)
	call.Plan, call.Zone = cmp.Or(call.Plan, member.Plan), cmp.Or(call.Zone, member.Zone)
	if call.Anchor.IsZero() {
		call.Anchor = member.Anchor
	}
	return err
}

// Close stops the limiter's background work, after a last try at any settlement that has not landed.
func (l *Limiter) Close() error {
	l.stop()
	l.stopped.Wait()
	return l.tendRunning(context.Background())
}
