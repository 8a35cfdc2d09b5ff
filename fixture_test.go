package masu_test

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
)

var (
	daily   = masu.Limit{Name: "daily", Unit: masu.Requests, Amount: 10, Per: masu.PerDay}
	monthly = masu.Limit{Name: "monthly", Unit: masu.USD, Amount: int64(masu.Dollar), Per: masu.PerMonth}
	alice   = masu.Call{User: "u1"}
)

// fixture is a limiter on a store in memory, with a clock that stands still until it is moved.
type fixture struct {
	*testing.T
	*masu.Limiter
	store masu.Store
	clock *atomic.Int64
}

// TestMain puts the host in a zone that no test names, so that nothing passes by leaning on it.
func TestMain(m *testing.M) {
	time.Local = time.FixedZone("host", -(9*3600 + 1800))
	m.Run()
}

func free(limits ...masu.Limit) masu.Policy {
	return masu.Policy{DefaultPlan: "free", Plans: map[string]masu.Plan{"free": {Limits: limits}}}
}

func start(t *testing.T, policy masu.Policy) fixture {
	t.Helper()
	store, err := embedded.OpenInMemory()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	f := fixture{T: t, store: store, clock: new(atomic.Int64)}
	f.at("2027-01-15T12:00:00Z")
	return f.node(policy, masu.Options{Wait: -1})
}

// node starts another limiter on the same store and clock.
func (f fixture) node(policy masu.Policy, options masu.Options) fixture {
	f.Helper()
	options.Now = func() time.Time { return time.UnixMilli(f.clock.Load()) }
	options.Logger = slog.New(slog.DiscardHandler)
	limiter, err := masu.New(f.store, policy, options)
	f.check(err)
	f.Cleanup(func() { _ = limiter.Close() })
	f.Limiter = limiter
	return f
}

func when(text string) time.Time { return must(time.Parse(time.RFC3339, text)) }

func zone(name string) *time.Location { return must(masu.LoadZone(name)) }

func usd(text string) masu.Money { return must(masu.ParseMoney(text)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f fixture) at(text string) { f.clock.Store(when(text).UnixMilli()) }

func (f fixture) pass(d time.Duration) { f.clock.Add(d.Milliseconds()) }

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if got, want := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); got != want {
		t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

func (f fixture) consume(call masu.Call) masu.Decision { return must(f.Consume(f.Context(), call)) }
func (f fixture) reserve(call masu.Call) masu.Decision { return must(f.Reserve(f.Context(), call)) }
func (f fixture) usage(call masu.Call) masu.Decision   { return must(f.Usage(f.Context(), call)) }

func (f fixture) settle(d masu.Decision, cost string) masu.Decision {
	return must(f.Settle(f.Context(), d.Hold, masu.Spend{Cost: usd(cost)}))
}

func (f fixture) update(change func(*masu.User)) {
	must(f.UpdateUser(f.Context(), alice.User, func(u *masu.User) error { change(u); return nil }))
}

// passes counts how many of 30 calls are admitted.
func (f fixture) passes(call masu.Call) (n int) {
	for range 30 {
		if f.consume(call).OK() {
			n++
		}
	}
	return n
}

func costing(cost string) masu.Call { return masu.Call{User: alice.User, Cost: usd(cost)} }

// shown describes a decision in brief: its code, and what is used and held under each limit.
func shown(d masu.Decision) string {
	text := "ok"
	if !d.OK() {
		text = string(d.Refusal.Code)
	}
	for _, s := range d.Limits {
		text += fmt.Sprintf(" %s=%s+%s", s.Name, s.Unit.Format(s.Used), s.Unit.Format(s.Held))
	}
	return text
}
