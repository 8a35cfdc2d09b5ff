package masu_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
)

// flaky fails steps while it is told to, either before or after the store applies them.
type flaky struct {
	masu.Store
	refuse, loseReply atomic.Bool
}

var errFlaky = errors.New("the store is unreachable")

func (s *flaky) step(apply func() (masu.Receipt, error)) (masu.Receipt, error) {
	if s.refuse.Load() {
		return masu.Receipt{}, errFlaky
	}
	receipt, err := apply()
	if s.loseReply.Load() {
		return masu.Receipt{}, errFlaky
	}
	return receipt, err
}

func (s *flaky) Reserve(ctx context.Context, r *masu.Reservation) (masu.Receipt, error) {
	return s.step(func() (masu.Receipt, error) { return s.Store.Reserve(ctx, r) })
}

func (s *flaky) Change(ctx context.Context, c *masu.Change) (masu.Receipt, error) {
	return s.step(func() (masu.Receipt, error) { return s.Store.Change(ctx, c) })
}

func startFlaky(t *testing.T) (fixture, *flaky) {
	t.Helper()
	f := start(t, free())
	f.check(f.Close())
	store := &flaky{Store: f.store}
	f.store = store
	return f.node(free(daily, monthly), masu.Options{}), store
}

func TestTheHoldsOfADeadProcessExpireAndCanBeForgiven(t *testing.T) {
	dead := start(t, free(monthly))
	late, lost := dead.reserve(costing("0.10")), dead.reserve(costing("0.10"))
	dead.check(dead.Close())

	f := dead.node(free(monthly), masu.Options{})
	f.pass(30 * time.Second)
	f.check(f.Tend(t.Context()))
	equal(t, shown(f.usage(alice)), "ok monthly=0.2+0")
	equal(t, shown(f.settle(late, "0.003")), "ok monthly=0.103+0")

	from, to := f.Now().Add(-time.Hour), f.Now()
	equal(t, must(f.ExpiredHolds(t.Context(), from, to, 10))[0].Handle(), lost.Hold)
	holds, cost, err := f.Forgive(t.Context(), from, to)
	equal(t, []any{holds, cost, err, shown(f.usage(alice))}, []any{1, "0.1", nil, "ok monthly=0.003+0"})
	equal(t, must(f.AuditLog(t.Context(), 10))[0].Action, "forgive")
}

// leaveExpiring makes holds that nobody settles, and lets their time run out.
func (f fixture) leaveExpiring(holds int) {
	for range holds {
		f.reserve(masu.Call{User: "u1", Cost: usd("0.001"), TTL: time.Minute})
	}
	f.pass(time.Hour)
}

func TestForgivingStopsWhenItsCallerGivesUp(t *testing.T) {
	f := start(t, free(monthly))
	f.leaveExpiring(2)
	f.check(f.Tend(t.Context()))
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	holds, _, err := f.Forgive(gone, time.Time{}, f.Now())
	equal(t, []any{holds, err, shown(f.usage(alice))}, []any{0, context.Canceled, "ok monthly=0.002+0"})
	equal(t, len(must(f.AuditLog(t.Context(), 10))), 0)
}

func TestUpkeepStopsInTheMiddleOfABacklog(t *testing.T) {
	f := start(t, free())
	f.check(f.Close()) // Only the test tends.
	f.leaveExpiring(1001)
	stopping, stop := context.WithCancel(t.Context())
	stop()
	equal(t, errors.Is(f.Tend(stopping), context.Canceled), true)
}

func TestALivingProcessRenewsItsHolds(t *testing.T) {
	f := start(t, free(monthly))
	own, leased := f.reserve(costing("0.10")), f.reserve(masu.Call{User: "u1", Cost: usd("0.01"), TTL: time.Minute})
	f.pass(59 * time.Second)
	must(f.Extend(t.Context(), leased.Hold, 10*time.Minute))
	f.pass(9 * time.Minute)
	f.check(f.Tend(t.Context()))
	equal(t, shown(f.usage(alice)), "ok monthly=0+0.11")
	f.pass(6 * time.Minute)
	f.check(f.Tend(t.Context()))
	equal(t, shown(f.settle(own, "0.003")), "ok monthly=0.013+0")
	equal(t, must(f.Extend(t.Context(), leased.Hold, time.Minute)).State, masu.Expired)
}

func TestASettlementIsRetriedUntilItLands(t *testing.T) {
	f, store := startFlaky(t)
	for i, fault := range []*atomic.Bool{&store.refuse, &store.loseReply} {
		held := f.reserve(costing("0.10"))
		fault.Store(true)
		_, err := f.Settle(t.Context(), held.Hold, masu.Spend{Cost: usd("0.003")})
		equal(t, err, errFlaky)
		fault.Store(false)
		// A deferred Release must not undo the settlement that is waiting to land.
		must(f.Release(t.Context(), held.Hold))
		f.check(f.Tend(t.Context()))
		equal(t, shown(f.usage(alice)), []string{"ok daily=1+0 monthly=0.003+0", "ok daily=2+0 monthly=0.006+0"}[i])
	}
}

func TestAReservationWhoseReplyWasLostIsGivenBack(t *testing.T) {
	f, store := startFlaky(t)
	store.loseReply.Store(true)
	for _, key := range []string{"", "key"} {
		_, err := f.Reserve(t.Context(), masu.Call{User: "u1", Cost: usd("0.10"), IdempotencyKey: key})
		equal(t, err, errFlaky)
	}
	store.loseReply.Store(false)
	f.check(f.Tend(t.Context()))
	equal(t, shown(f.usage(alice)), "ok daily=0+0 monthly=0+0")
}

func TestARepeatedReleaseRefundsOnce(t *testing.T) {
	f, store := startFlaky(t)
	f.consume(costing("0.50"))
	held := f.reserve(costing("0.10"))
	store.loseReply.Store(true)
	_, err := f.Release(t.Context(), held.Hold)
	equal(t, err, errFlaky)
	store.loseReply.Store(false)
	for range 2 {
		equal(t, shown(must(f.Release(t.Context(), held.Hold))), "ok daily=1+0 monthly=0.5+0")
	}
}

func TestAnIdempotencyKeyCountsOnce(t *testing.T) {
	f := start(t, free(daily, monthly))
	call := masu.Call{User: "u1", Cost: usd("0.5"), IdempotencyKey: "k", TTL: time.Minute}
	first, other, again := f.consume(call), f.reserve(alice), f.consume(call)
	equal(t, []any{first.Repeated, again.Repeated, shown(again)}, []any{false, true, "ok daily=1+0 monthly=0.5+0"})
	must(f.Release(t.Context(), other.Hold))
	equal(t, shown(f.node(free(daily, monthly), masu.Options{}).consume(call)), "ok daily=1+0 monthly=0.5+0")

	held := f.reserve(call)
	equal(t, f.reserve(call).Hold, held.Hold)
	must(f.Release(t.Context(), held.Hold))
	retry := f.reserve(call)
	must(f.Release(t.Context(), held.Hold))
	f.settle(retry, "0.5")
	last := f.reserve(call)
	equal(t, []any{last.Hold, last.State, shown(f.usage(alice))}, []any{retry.Hold, masu.Settled, "ok daily=2+0 monthly=1+0"})

	call.Cost++
	_, err := f.Consume(t.Context(), call)
	equal(t, err, masu.ErrKeyReused)
}

func TestAMadeUpHoldIsUnknown(t *testing.T) {
	f := start(t, free(daily))
	for _, hold := range []string{"", "nonsense", "dTE.00000000000000000000000000000000"} {
		_, err := f.Release(t.Context(), hold)
		equal(t, err, masu.ErrUnknownHold)
	}
}
