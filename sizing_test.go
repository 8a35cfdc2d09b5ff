package masu_test

import (
	"context"
	"testing"
	"time"

	"github.com/masu/masu"
)

// quoted is a call whose input costs the given nanodollars, with a rate for each token of output.
func quoted(input, rate masu.Money, asked int64) masu.Call {
	return quotedWith(input, rate, func(q *masu.Quote) { q.Asked = asked })
}

func quotedWith(input, rate masu.Money, adjust func(*masu.Quote)) masu.Call {
	return masu.Call{User: alice.User, Model: "m", Quote: func(string) (masu.Quote, error) {
		q := masu.Quote{Most: 128_000, Bound: func(output int64) (masu.Money, int64) { return input + rate*masu.Money(output), 1000 + output }}
		adjust(&q)
		return q, nil
	}}
}

const tenPerMillion, fourPerMillion = 10_000 * masu.Nanodollar, 4_000 * masu.Nanodollar

func TestAnUncappedCallGetsAShareOfWhatIsFree(t *testing.T) {
	// Until a provider's first reply shows its service tier, a model may be held at twice its price.
	for rate, input := range map[masu.Money]masu.Money{tenPerMillion: masu.Cent, 2 * tenPerMillion: masu.Cent / 2} {
		f := start(t, free(monthly))
		for i := range 8 {
			d := f.reserve(quoted(input, rate, 0))
			if !d.OK() || d.OutputCap < 4096 || (i == 0 && d.OutputCap < 16_384) {
				t.Fatalf("call %d at %s a token: %s with a cap of %d", i+1, rate, shown(d), d.OutputCap)
			}
			equal(t, d.Reserved[masu.USD], int64(input)+d.OutputCap*int64(rate))
		}
	}
	equal(t, start(t, free(monthly)).reserve(quoted(30*masu.Cent, tenPerMillion, 0)).OutputCap, 16_384)
	equal(t, start(t, free(monthly)).reserve(quoted(0, 1, 0)).OutputCap, 128_000)
	equal(t, start(t, free(daily)).reserve(quoted(0, tenPerMillion, 0)).OutputCap, 0)
}

func TestACallersOwnCapStandsIfItFits(t *testing.T) {
	d := start(t, free(monthly)).reserve(quoted(0, tenPerMillion, 100_000))
	equal(t, []any{shown(d), d.OutputCap}, []any{"ok monthly=0+1", 0})
}

func TestTheLastCentsAreUsable(t *testing.T) {
	for left, want := range map[string]int64{"0.05": 4096, "0.005": 1000, "0.002024": 256, "0.002023": 0} {
		f := start(t, free(monthly))
		f.consume(masu.Call{User: "u1", Cost: masu.Dollar - usd(left)})
		d := f.reserve(quoted(usd("0.001"), fourPerMillion, 64_000))
		equal(t, []any{left, d.OK(), d.OutputCap}, []any{left, want != 0, want})
	}
}

func TestATokenLimitShortensAnswersToo(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "tokens", Unit: masu.Tokens, Amount: 3000, Per: masu.PerDay}))
	equal(t, f.reserve(quoted(0, 0, 0)).OutputCap, 2000)
}

func TestACapIsNeverShortenedBelowWhatTheCallNeeds(t *testing.T) {
	thinking := quotedWith(0, tenPerMillion, func(q *masu.Quote) { q.Asked, q.Least = 120_000, 60_001 })
	f := start(t, free(monthly))
	equal(t, f.reserve(thinking).OutputCap, 60_001)
	equal(t, f.reserve(thinking).Refusal.Code, masu.LimitBusy)

	whole := start(t, masu.Policy{Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{monthly}, RefuseShortening: true}}})
	refusal := whole.reserve(thinking).Refusal
	equal(t, []any{refusal.Code, masu.Money(refusal.Need)}, []any{masu.LimitReached, "1.2"})
}

func TestACallWaitsForRunningCallsRatherThanBeShortened(t *testing.T) {
	f := start(t, free(monthly))
	running := f.reserve(costing("0.99"))
	equal(t, f.reserve(quoted(0, tenPerMillion, 0)).Refusal.Code, masu.LimitBusy)
	equal(t, f.reserve(quoted(0, tenPerMillion, 500)).OK(), true)

	time.AfterFunc(20*time.Millisecond, func() { f.settle(running, "0.003") })
	if d := f.node(free(monthly), masu.Options{Wait: time.Minute}).reserve(quoted(0, tenPerMillion, 0)); d.OutputCap < 16_384 {
		t.Fatalf("%s with a cap of %d", shown(d), d.OutputCap)
	}
}

func TestInputIsRecountedOnlyWhenThatCanHelp(t *testing.T) {
	recounts := 0
	call := func(bound string) masu.Call {
		return quotedWith(0, 0, func(q *masu.Quote) {
			input := usd(bound)
			q.Asked = 500
			q.Bound = func(output int64) (masu.Money, int64) { return input + fourPerMillion*masu.Money(output), 0 }
			q.Recount = func(context.Context) bool { recounts++; input /= 4; return true }
		})
	}
	f := start(t, free(monthly))
	f.settle(f.reserve(call("0.5")), "0")
	equal(t, recounts, 0)
	d := f.reserve(call("1.2"))
	equal(t, []any{shown(d), recounts}, []any{"ok monthly=0+0.302", 1})
	f.settle(d, "1")
	equal(t, []any{shown(f.reserve(call("1.2"))), recounts}, []any{"limit_reached monthly=1+0", 1})
}

func TestNoBoundNoCall(t *testing.T) {
	unpriced := quotedWith(0, 0, func(q *masu.Quote) { q.Unpriced = true })
	searching := quotedWith(0, fourPerMillion, func(q *masu.Quote) { q.Unbounded, q.Asked = true, 500 })
	f := start(t, free(monthly))
	equal(t, []string{shown(f.reserve(unpriced)), shown(f.reserve(searching))}, []string{"unpriced_model monthly=0+0", "unbounded_cost monthly=0+0"})
	equal(t, start(t, free(daily)).reserve(unpriced).OK(), true)
	equal(t, f.reserve(quotedWith(masu.MaxAmount, masu.Dollar, func(*masu.Quote) {})).Refusal.Code, masu.LimitReached)

	f = start(t, masu.Policy{Plans: map[string]masu.Plan{"paid": {Limits: []masu.Limit{monthly}, HostedToolsHold: usd("0.25")}}})
	first := f.reserve(searching)
	equal(t, shown(first), "ok monthly=0+0.252 hosted_tools=0+1")
	equal(t, f.reserve(searching).Refusal.Code, masu.LimitBusy)
	equal(t, f.reserve(quoted(0, fourPerMillion, 500)).OK(), true)
	f.settle(first, "0.1")
	equal(t, f.reserve(searching).OK(), true)
}

func TestAFallbackModelIsCheckedInItsTurn(t *testing.T) {
	dear := masu.Limit{Name: "dear", Unit: masu.Requests, Amount: 1, Per: masu.PerDay, When: map[string][]string{"model": {"m"}}}
	f := start(t, masu.Policy{Plans: map[string]masu.Plan{"free": {
		Limits: []masu.Limit{dear, {Name: "all", Unit: masu.Requests, Amount: 2, Per: masu.PerDay}},
		Models: []string{"m"}, Fallbacks: []masu.Fallback{{From: "m*", To: "cheap"}},
	}}})
	call := quoted(0, 1, 10)
	f.settle(f.reserve(call), "0")
	second := f.reserve(call)
	equal(t, []string{shown(second), second.Fallback}, []string{"ok all=1+1", "cheap"})
	f.settle(second, "0")
	equal(t, must(f.Hold(t.Context(), second.Hold)).Spend.Model, "cheap")
	equal(t, f.reserve(call).Refusal.Limit, "all")
}

func TestARefusalThatStandsIsReportedForTheModelAskedFor(t *testing.T) {
	policy := masu.Policy{Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{monthly}, Fallbacks: []masu.Fallback{{From: "m", To: "unknown"}}}}}
	var heard masu.Event
	f := start(t, policy).node(policy, masu.Options{Observe: func(e masu.Event) { heard = e }})
	f.reserve(masu.Call{User: "u1", Model: "m", Quote: func(model string) (masu.Quote, error) {
		return masu.Quote{Unpriced: model != "m", Bound: func(int64) (masu.Money, int64) { return 2 * masu.Dollar, 0 }}, nil
	}})
	equal(t, []any{heard.Refusal.Limit, heard.Model}, []any{"monthly", "m"})
}
