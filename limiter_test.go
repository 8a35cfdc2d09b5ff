package masu_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
	"github.com/masu/masu/store/storetest"
)

func TestTheLimiterAgreesWithAReferenceLedger(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			f := start(t, free())
			f.check(f.Close()) // By its own clock, it would expire the run's holds.
			storetest.Property(t, f.store, seed)
		})
	}
}

func TestUsageSurvivesUpgradesAndRenaming(t *testing.T) {
	policy := free(monthly)
	policy.Plans["paid"] = masu.Plan{Limits: []masu.Limit{{Name: "budget", Unit: masu.USD, Amount: int64(usd("5")), Per: masu.PerMonth}}}
	policy.Plans["tiny"] = masu.Plan{Limits: []masu.Limit{{Name: "budget", Unit: masu.USD, Amount: int64(usd("0.5")), Per: masu.PerMonth}}}
	f := start(t, policy)
	other := f.node(policy, masu.Options{})
	other.consume(costing("1"))

	f.update(func(u *masu.User) { u.Plan = "paid" })
	equal(t, masu.Money(other.usage(masu.Call{User: "u1", Plan: "free"}).Limits[0].Remaining), "4")
	f.update(func(u *masu.User) { u.Plan = "tiny" })
	d := other.consume(costing("0.003"))
	equal(t, []any{shown(d), d.Limits[0].Remaining}, []any{"limit_reached budget=1+0", 0})
}

func TestLimitsThatNameOneCounterAddToItOnce(t *testing.T) {
	policy := free(daily, masu.Limit{Name: "attempts", Unit: masu.Requests, Amount: 12, Per: masu.PerDay, CountAccepted: true})
	policy.Limits = []masu.Limit{{Name: "cap", Unit: masu.Requests, Amount: 4, Per: masu.PerDay, By: []string{"user"}}}
	f := start(t, policy)
	equal(t, shown(must(f.Release(t.Context(), f.reserve(alice).Hold))), "ok daily=0+0 attempts=1+0 cap=0+0")
	equal(t, f.passes(alice), 4)
	equal(t, shown(f.usage(alice)), "ok daily=4+0 attempts=5+0 cap=4+0")
}

func TestZeroRefusesEverything(t *testing.T) {
	for _, unit := range []masu.Unit{masu.Requests, masu.USD, masu.Tokens, masu.Concurrent} {
		limit := masu.Limit{Name: "none", Unit: unit}
		if unit != masu.Concurrent {
			limit.Per = masu.PerDay
		}
		equal(t, shown(start(t, free(limit)).consume(alice)), "limit_reached none=0+0")
	}
}

func TestOnlyCallsKnownToBeFreePassOnceTheMoneyIsGone(t *testing.T) {
	f := start(t, free(monthly))
	f.consume(costing("1"))
	equal(t, f.consume(alice).OK(), true)
	equal(t, f.reserve(quoted(0, 0, 0)).OK(), true)
	equal(t, shown(f.reserve(alice)), "limit_reached monthly=1+0")
}

func TestRunningCallsMakeARefusalRetryable(t *testing.T) {
	f := start(t, free(monthly, masu.Limit{Name: "running", Unit: masu.Concurrent, Amount: 2}))
	first := f.reserve(costing("0.9"))
	equal(t, shown(f.reserve(costing("0.2"))), "limit_busy monthly=0+0.9 running=0+1")
	f.reserve(costing("0.01"))
	equal(t, f.reserve(costing("0.01")).Refusal.Limit, "running")
	f.settle(first, "0.9")
	refusal := f.reserve(costing("0.2")).Refusal
	equal(t, refusal.Code, masu.LimitReached)
	if message := refusal.Message(masu.English); !strings.Contains(message, "It needs $0.2, and $0.09 is left.") {
		t.Errorf("the need is not stated: %s", message)
	}
}

func TestFiltersAndSplits(t *testing.T) {
	policy := free()
	policy.Limits = []masu.Limit{
		{Name: "large", Unit: masu.Requests, Amount: 2, Per: masu.PerDay, When: map[string][]string{"model": {"gpt-5*", "*opus*"}, "plan": {"free"}}},
		{Name: "teams", Unit: masu.Requests, Amount: 7, Per: masu.PerDay, By: []string{"team"}},
	}
	f := start(t, policy)
	call := func(user, team, model string) masu.Call {
		return masu.Call{User: user, Model: model, Metadata: map[string]string{"team": team}}
	}
	equal(t, f.passes(call("a", "x", "GPT-5-mini")), 2)
	equal(t, f.passes(call("a", "x", "claude-opus-5")), 0)
	equal(t, f.passes(call("b", "x", "gpt-4o")), 5)
	equal(t, f.passes(call("b", "y", "gpt-4o")), 7)
	equal(t, f.passes(masu.Call{User: "c"})+f.passes(masu.Call{User: "d"}), 7)

	seen := f.consume(call("b", "y", "gpt-4o")).ForEndUser()
	equal(t, []any{shown(seen), seen.Refusal.Limit}, []any{"limit_reached", ""})
	survey := f.usage(masu.Call{User: "a"}).ForEndUser()
	_, limited := survey.Remaining()
	equal(t, []any{shown(survey), survey.Limits[0].Conditional, limited}, []any{"ok large=2+0", true, false})
}

func TestShadowLimitsReportAndNeverRefuse(t *testing.T) {
	f := start(t, free(daily, masu.Limit{Name: "trial", Unit: masu.Requests, Amount: 1, Per: masu.PerDay, Shadow: true}))
	equal(t, []bool{f.consume(alice).Limits[1].WouldRefuse, f.consume(alice).Limits[1].WouldRefuse}, []bool{false, true})
	equal(t, f.passes(alice), 8)
}

func TestVisitorsAreCountedByAddress(t *testing.T) {
	f := start(t, free(daily))
	from := func(address string) masu.Call { return masu.Call{Visitor: netip.MustParseAddr(address)} }
	equal(t, []int{f.passes(from("192.0.2.1")), f.passes(from("::ffff:192.0.2.1")), f.passes(masu.Call{User: "192.0.2.1"})}, []int{10, 0, 10})
	equal(t, []int{f.passes(from("2001:db8::1")), f.passes(from("2001:db8::ffff")), f.passes(from("2001:db8:0:1::1"))}, []int{10, 0, 10})
	id := f.usage(from("2001:db8::1")).User
	equal(t, shown(must(f.UsageOf(t.Context(), id, ""))), "ok daily=10+0")
	_, err := f.Consume(t.Context(), masu.Call{User: id})
	equal(t, errors.Is(err, masu.ErrInvalid), true)
}

func TestTheRecordOutranksTheCallWhichOutranksTheDirectory(t *testing.T) {
	policy := masu.Policy{DefaultPlan: "free", Plans: map[string]masu.Plan{"free": {}, "member": {}, "named": {}, "set": {}}}
	f := start(t, policy).node(policy, masu.Options{Directory: func(_ context.Context, user string) (masu.Member, error) {
		return map[string]masu.Member{"u1": {Plan: "member"}}[user], nil
	}})
	named := masu.Call{User: "u1", Plan: "named"}
	equal(t, []string{f.usage(masu.Call{User: "u2"}).Plan, f.usage(alice).Plan, f.usage(named).Plan}, []string{"free", "member", "named"})
	f.update(func(u *masu.User) { u.Plan = "set" })
	equal(t, f.usage(named).Plan, "set")
}

func TestForbiddenCallsUseNothing(t *testing.T) {
	policy := masu.Policy{Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{daily}, Models: []string{"small-*"}}}}
	f := start(t, policy)
	equal(t, shown(f.consume(masu.Call{User: "u1", Plan: "gold"})), "forbidden")
	equal(t, shown(f.consume(masu.Call{User: "u1", Model: "large"})), "forbidden daily=0+0")
	f.update(func(u *masu.User) { u.Blocked = true })
	equal(t, shown(f.consume(alice)), "forbidden daily=0+0")
	f.node(policy, masu.Options{}).update(func(u *masu.User) { u.Blocked = false })
	equal(t, shown(f.consume(masu.Call{User: "u1", Model: "small-1"})), "ok daily=1+0")
}

func TestAPlanMayRefuseInItsOwnWords(t *testing.T) {
	f := start(t, masu.Policy{Plans: map[string]masu.Plan{"free": {
		Limits: []masu.Limit{daily}, UpgradeURL: "https://example.com/plans",
		Messages: map[masu.Language]string{masu.Japanese: "{resets_at}にまたどうぞ。"},
	}}})
	f.passes(alice)
	d := f.consume(alice)
	equal(t, []string{d.Refusal.Message(masu.Japanese), d.UpgradeURL}, []string{"2027年1月16日 00:00（UTC）にまたどうぞ。", "https://example.com/plans"})
}

func TestBadCallsNameTheCauseAndUseNothing(t *testing.T) {
	f := start(t, free(daily))
	for cause, call := range map[string]masu.Call{
		"user is missing":   {},
		"control character": {User: "a\nb"},
		"not valid UTF-8":   {User: "\xff"},
		"longer than 256":   {User: strings.Repeat("a", 257)},
		"usd must be":       {User: "u1", Cost: -1},
		"tokens must be":    {User: "u1", Tokens: masu.MaxAmount + 1},
		"ttl must be":       {User: "u1", TTL: -time.Second},
		"the model":         {User: "u1", Model: "\x00"},
	} {
		if _, err := f.Reserve(t.Context(), call); !errors.Is(err, masu.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	equal(t, shown(f.usage(alice)), "ok daily=0+0")
}

func TestAFaultyPolicyNamesItsPlace(t *testing.T) {
	for want, limits := range map[string][]masu.Limit{
		"plans.free.limits.a: the amount is negative":       {{Name: "a", Amount: -1, Per: masu.PerDay}},
		"plans.free.limits.a: the limit needs a window":     {{Name: "a"}},
		"plans.free.limits.a: a limit has one window":       {{Name: "a", Per: masu.PerDay, Rolling: time.Hour}},
		"plans.free.limits.a: a concurrent limit has no":    {{Name: "a", Unit: masu.Concurrent, Per: masu.PerDay}},
		`plans.free.limits.daily: the plan "free" has anot`: {daily, daily},
	} {
		if err := free(limits...).Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMoneyIsExact(t *testing.T) {
	for text, want := range map[string]string{"0.003": "0.003", "1.50": "1.5", "1e-9": "0.000000001", "1e-300": "0.000000001", "0.0000000011": "0.000000002", "1e9": "1000000000", "-0": "0", "9007199.254740993": "9007199.254740993"} {
		equal(t, usd(text), want)
	}
	for _, text := range []string{"-1", "NaN", "Infinity", "", "1,000", "1000000000.1", "1e99999", `"1"`} {
		if money, err := masu.ParseMoney(text); err == nil {
			t.Errorf("%q was read as %s", text, money)
		}
	}
	equal(t, -masu.Cent, "-0.01")
}

func TestLedgerSumsStopAtTheLargestNumber(t *testing.T) {
	largest := masu.Sums{Calls: 1, Tokens: masu.MaxAmount, OutputTokens: masu.MaxAmount, Cost: masu.MaxAmount}
	var sums masu.Sums
	for range 10_000 {
		sums.Add(largest)
	}
	equal(t, sums, masu.Sums{Calls: 10_000, Tokens: math.MaxInt64, OutputTokens: math.MaxInt64, Cost: math.MaxInt64})
	sums.Add(masu.Sums{Cost: -1})
	equal(t, sums.Cost, masu.Money(math.MaxInt64-1))
}

func TestManyUsersAtOnceAllPassOnDisk(t *testing.T) {
	f := start(t, free())
	f.store = must(embedded.Open(t.TempDir(), embedded.Options{}))
	t.Cleanup(func() { _ = f.store.Close() })
	node := f.node(free(daily, monthly), masu.Options{})
	var calls sync.WaitGroup
	for i := range 1000 {
		calls.Go(func() { node.settle(node.reserve(masu.Call{User: fmt.Sprint("u", i%200), Cost: usd("0.10")}), "0.003") })
	}
	calls.Wait()
	for i := range 200 {
		equal(t, shown(node.usage(masu.Call{User: fmt.Sprint("u", i)})), "ok daily=5+0 monthly=0.015+0")
	}
	var total masu.Sums
	for row, err := range f.store.Tallies(t.Context(), masu.TallyQuery{From: 2027011512, To: 2027011512}) {
		f.check(err)
		total.Add(row.Sums)
	}
	equal(t, total, masu.Sums{Calls: 1000, Cost: 3 * masu.Dollar})
}

func dependencies(t *testing.T) string {
	return string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()))
}

func TestZonesNeedNoFilesOnTheHost(t *testing.T) {
	equal(t, strings.Contains(dependencies(t), "time/tzdata"), true)
}

func TestTheRootPackageKnowsNothingOfHTTPOrDrivers(t *testing.T) {
	imports := dependencies(t)
	for _, name := range []string{"net/http", "pebble", "valkey", "pgx", "masu/"} {
		if strings.Contains(imports, name) {
			t.Errorf("the root package imports %s", name)
		}
	}
}
