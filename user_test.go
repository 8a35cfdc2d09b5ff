package masu_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/masu/masu"
)

func TestCreditsAreSpentAfterTheAllowanceAndKeptAcrossResets(t *testing.T) {
	f := start(t, free(daily))
	var webhooks sync.WaitGroup
	for range 20 {
		webhooks.Go(func() { must(f.Grant(t.Context(), "u1", masu.Credit{ID: "pay_1", Unit: masu.Requests, Amount: 5})) })
	}
	webhooks.Wait()
	for range 12 {
		f.consume(alice)
	}
	left, _ := f.usage(alice).Remaining()
	equal(t, left, 3)
	f.pass(40 * 24 * time.Hour)
	f.check(f.Tend(t.Context()))
	equal(t, f.passes(alice), 13)

	_, err := f.Grant(t.Context(), "u1", masu.Credit{ID: "pay_1", Unit: masu.Requests, Amount: 6})
	equal(t, err, masu.ErrKeyReused)
	equal(t, len(must(f.AuditLog(t.Context(), 10))), 1)
}

func TestCreditsThatExpireAreSpentFirst(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "prepaid", Unit: masu.USD, Per: masu.PerMonth}))
	must(f.Grant(t.Context(), "u1", masu.Credit{Unit: masu.USD, Amount: int64(masu.Dollar)}))
	must(f.Grant(t.Context(), "u1", masu.Credit{Unit: masu.USD, Amount: int64(masu.Dollar), ExpiresAt: f.Now().Add(time.Hour)}))
	f.settle(f.reserve(costing("1.5")), "0.5")
	f.pass(time.Hour)
	equal(t, f.passes(costing("0.1")), 10)
}

func TestSharedBudgetsAndThePaceStillBindCredits(t *testing.T) {
	policy := free(daily, masu.Limit{Name: "pace", Unit: masu.Requests, Amount: 12, Per: masu.PerMinute})
	policy.Limits = []masu.Limit{{Name: "everyone", Unit: masu.Requests, Amount: 15, Per: masu.PerDay, By: []string{}}}
	f := start(t, policy)
	must(f.Grant(t.Context(), "u1", masu.Credit{Unit: masu.Requests, Amount: 100}))
	equal(t, f.passes(alice), 12)
	f.pass(time.Minute)
	equal(t, f.passes(alice), 3)
}

func TestAResetUndoesAMistakenCharge(t *testing.T) {
	policy := free(monthly)
	policy.Limits = []masu.Limit{{Name: "everyone", Unit: masu.USD, Amount: int64(usd("100")), Per: masu.PerMonth, By: []string{}}}
	f := start(t, policy)
	f.settle(f.reserve(costing("0.1")), "76")
	f.check(f.Reset(t.Context(), "u1"))
	equal(t, shown(f.consume(costing("1"))), "ok monthly=1+0 everyone=77+0")
	entry := must(f.AuditLog(t.Context(), 1))[0]
	equal(t, []string{entry.Action, entry.User}, []string{"reset", "u1"})
}

func TestOverridesReplaceALimitsAmount(t *testing.T) {
	f := start(t, free(daily))
	for _, amount := range []int64{0, 15} {
		f.update(func(u *masu.User) {
			u.Overrides = map[string]masu.Override{"daily": {Unit: masu.Requests, Amount: amount}}
		})
		f.pass(time.Second)
		equal(t, f.passes(alice), amount)
	}
	equal(t, must(f.AuditLog(t.Context(), 1))[0].Detail, "daily.requests=15 blocked=false")
	for _, bad := range []masu.User{
		{Plan: "gold"}, {Timezone: "Mars/Olympus"},
		{Overrides: map[string]masu.Override{"daily": {Unit: masu.Requests, Amount: -1}}},
		{Overrides: map[string]masu.Override{"daily": {Unit: masu.USD, Amount: 1}}},
		{Overrides: map[string]masu.Override{"dialy": {Unit: masu.Requests, Amount: 1}}},
	} {
		_, err := f.UpdateUser(t.Context(), "u1", func(u *masu.User) error { *u = bad; return nil })
		equal(t, errors.Is(err, masu.ErrInvalid), true)
	}
	equal(t, must(f.User(t.Context(), "u1")), masu.User{Overrides: map[string]masu.Override{"daily": {Unit: masu.Requests, Amount: 15}}})
}
