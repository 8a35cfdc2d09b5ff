package masu_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/masu/masu"
)

func TestWindowsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct {
		per                  masu.Period
		zone, at, start, end string
	}{
		{masu.PerMonth, "Asia/Tokyo", "2027-07-31T14:59:59Z", "2027-06-30T15:00:00Z", "2027-07-31T15:00:00Z"},
		{masu.PerMonth, "Europe/Berlin", "2027-03-31T21:30:00Z", "2027-02-28T23:00:00Z", "2027-03-31T22:00:00Z"},
		{masu.PerMonth, "UTC", "2028-02-29T23:59:59Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
		{masu.PerDay, "America/New_York", "2027-03-14T12:00:00Z", "2027-03-14T05:00:00Z", "2027-03-15T04:00:00Z"},
		{masu.PerDay, "America/New_York", "2027-11-07T12:00:00Z", "2027-11-07T04:00:00Z", "2027-11-08T05:00:00Z"},
		// Havana skips midnight in March, and has two in November. Samoa skipped a day.
		{masu.PerDay, "America/Havana", "2024-03-10T05:00:00Z", "2024-03-10T05:00:00Z", "2024-03-11T04:00:00Z"},
		{masu.PerDay, "America/Havana", "2024-11-03T05:30:00Z", "2024-11-03T04:00:00Z", "2024-11-04T05:00:00Z"},
		{masu.PerDay, "Pacific/Apia", "2011-12-30T09:00:00Z", "2011-12-29T10:00:00Z", "2011-12-30T10:00:00Z"},
		{masu.PerWeek, "Asia/Tokyo", "2027-01-03T14:00:00Z", "2026-12-27T15:00:00Z", "2027-01-03T15:00:00Z"},
		{masu.PerHour, "Asia/Kathmandu", "2027-01-01T00:00:00Z", "2026-12-31T23:15:00Z", "2027-01-01T00:15:00Z"},
		{masu.PerHour, "America/New_York", "2027-11-07T06:10:00Z", "2027-11-07T06:00:00Z", "2027-11-07T07:00:00Z"},
		{masu.PerMinute, "UTC", "2027-01-01T00:00:59Z", "2027-01-01T00:00:00Z", "2027-01-01T00:01:00Z"},
		{masu.PerBillingMonth, "UTC", "2027-02-27T00:00:00Z", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"},
		{masu.PerBillingMonth, "UTC", "2027-02-28T00:00:00Z", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"},
		{masu.PerBillingMonth, "UTC", "2027-04-01T00:00:00Z", "2027-03-31T00:00:00Z", "2027-04-30T00:00:00Z"},
	} {
		start, end := c.per.Window(when(c.at), zone(c.zone), when("2027-01-31T00:00:00Z"))
		if !start.Equal(when(c.start)) || !end.Equal(when(c.end)) {
			t.Errorf("%+v: got %s to %s", c, start.UTC(), end.UTC())
		}
	}
}

func TestWindowsTileTime(t *testing.T) {
	anchor := when("2020-03-30T01:30:00Z")
	for _, name := range []string{"Europe/London", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Cairo", "Pacific/Chatham"} {
		for per := masu.PerHour; per <= masu.PerBillingMonth; per++ {
			_, at := per.Window(when("2027-01-01T00:00:00Z"), zone(name), anchor)
			for at.Year() < 2029 {
				start, end := per.Window(at, zone(name), anchor)
				lastStart, lastEnd := per.Window(end.Add(-time.Second), zone(name), anchor)
				if !start.Equal(at) || !end.After(at) || !lastStart.Equal(start) || !lastEnd.Equal(end) {
					t.Fatalf("%s in %s: after %s come %s to %s, and %s to %s", per, name, at, start, end, lastStart, lastEnd)
				}
				at = end
			}
		}
	}
}

func TestEachDayAdmitsItsLimitAcrossClockChanges(t *testing.T) {
	policy := free(daily)
	policy.Zone = zone("America/New_York")
	f := start(t, policy)
	for _, day := range [][2]string{{"2027-03-14T05:00:00Z", "2027-03-15T03:59:59Z"}, {"2027-03-15T04:00:00Z", "2027-03-16T03:59:59Z"}, {"2027-11-07T04:00:00Z", "2027-11-08T04:59:59Z"}} {
		f.at(day[0])
		equal(t, f.passes(alice), 10)
		f.at(day[1])
		equal(t, f.passes(alice), 0)
	}
}

func TestAMonthEndsAtMidnightInItsZone(t *testing.T) {
	policy := free(monthly)
	policy.Zone = zone("Asia/Tokyo")
	f := start(t, policy)
	f.at("2027-07-01T00:00:00Z")
	f.consume(costing("1"))
	f.at("2027-07-31T14:59:59Z")
	refusal := f.consume(costing("0.003")).Refusal
	equal(t, refusal.ResetsAt.Format(time.RFC3339), "2027-08-01T00:00:00+09:00")
	equal(t, refusal.Message(masu.English), "You have reached your usage limit. Your allowance returns at 00:00 on 1 August 2027 (Asia/Tokyo).")
	equal(t, refusal.Message(masu.Japanese), "ご利用量の上限に達しました。2027年8月1日 00:00（Asia/Tokyo）に利用枠が回復します。")
	f.pass(time.Second)
	equal(t, shown(f.node(policy, masu.Options{}).consume(costing("0.003"))), "ok monthly=0.003+0")
}

func TestAnExhaustedMonthReturnsOnceAndOnTime(t *testing.T) {
	for name, c := range map[string]struct {
		per          masu.Period
		zone, spent  string
		eachReturnAt []string
	}{
		"31 days":        {masu.PerMonth, "UTC", "2027-01-01T00:00:00Z", []string{"2027-02-01T00:00:00Z", "2027-03-01T00:00:00Z"}},
		"29 days":        {masu.PerMonth, "UTC", "2028-02-01T00:00:00Z", []string{"2028-03-01T00:00:00Z"}},
		"a clock change": {masu.PerMonth, "Europe/Berlin", "2027-03-01T00:00:00Z", []string{"2027-03-31T22:00:00Z", "2027-04-30T22:00:00Z"}},
		"from the 31st":  {masu.PerBillingMonth, "UTC", "2027-01-31T00:00:00Z", []string{"2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z", "2027-04-30T00:00:00Z"}},
	} {
		t.Run(name, func(t *testing.T) {
			policy := free(masu.Limit{Name: "monthly", Unit: masu.Requests, Amount: 10, Per: c.per})
			policy.Zone = zone(c.zone)
			f, call := start(t, policy), masu.Call{User: "u1", Anchor: when(c.spent)}
			f.at(c.spent)
			equal(t, f.passes(call), 10)
			for _, returns := range c.eachReturnAt {
				f.clock.Store(when(returns).Add(-time.Second).UnixMilli())
				equal(t, f.passes(call), 0)
				f.pass(time.Second)
				equal(t, f.passes(call), 10)
			}
		})
	}
}

func TestAMonthEndsWhileNothingIsRunning(t *testing.T) {
	f := start(t, free(monthly))
	equal(t, f.passes(costing("1")), 1)
	f.check(f.Close())
	f.at("2027-02-01T09:00:00Z")
	equal(t, shown(f.node(free(monthly), masu.Options{}).consume(costing("0.003"))), "ok monthly=0.003+0")
}

func TestACallSettlesIntoTheWindowThatAdmittedIt(t *testing.T) {
	f := start(t, free(monthly))
	f.at("2027-01-31T23:59:59Z")
	held := f.reserve(costing("0.10"))
	f.pass(2 * time.Second)
	f.settle(held, "0.04")
	equal(t, shown(f.usage(alice)), "ok monthly=0+0")
	f.at("2027-01-31T23:59:59Z")
	equal(t, shown(f.usage(alice)), "ok monthly=0.04+0")
}

func TestChangingZoneYieldsNoExtraDay(t *testing.T) {
	f := start(t, free(daily))
	random, last := rand.New(rand.NewPCG(1, 1)), time.Time{}
	for range 24 * 20 {
		f.pass(time.Hour)
		call := masu.Call{User: "u1", Zone: time.FixedZone("hop", (random.IntN(27)-12)*3600)}
		d := f.consume(call)
		if !d.OK() {
			continue
		}
		f.passes(call)
		if starts := d.Limits[0].StartsAt; starts.Before(last) {
			t.Fatalf("a window began at %s, before the last one ended at %s", starts, last)
		}
		last = d.Limits[0].ResetsAt
	}
	if last.IsZero() {
		t.Fatal("no call passed")
	}
}

func TestAfterAChangeOfZoneTheResetShownIsTrue(t *testing.T) {
	f := start(t, free(daily))
	f.passes(alice)
	f.update(func(u *masu.User) { u.Timezone = "Asia/Tokyo" })
	resets := f.consume(alice).Refusal.ResetsAt
	equal(t, resets.Format(time.RFC3339), "2027-01-17T00:00:00+09:00")
	f.clock.Store(resets.UnixMilli() - 1)
	equal(t, f.passes(alice), 0)
	f.pass(time.Millisecond)
	equal(t, f.passes(alice), 10)
}

func TestATravellerGetsEachMonthOnce(t *testing.T) {
	f := start(t, free(monthly))
	in := func(name string) masu.Call { return masu.Call{User: "u1", Cost: usd("0.5"), Zone: zone(name)} }
	equal(t, f.passes(in("America/Los_Angeles")), 2)
	equal(t, f.passes(in("Asia/Tokyo")), 0)
	f.at("2027-01-31T15:00:00Z")
	equal(t, f.passes(in("Asia/Tokyo")), 2)
	equal(t, f.passes(in("America/Los_Angeles")), 0)
	f.at("2027-02-10T00:00:00Z")
	equal(t, f.passes(in("America/Los_Angeles")), 0)
}

func TestChangingAnchorYieldsNoExtraMonth(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "billed", Unit: masu.Requests, Amount: 10, Per: masu.PerBillingMonth}))
	from := func(anchor string) masu.Call {
		return masu.Call{User: "u1", Anchor: must(masu.ParseAnchor(anchor, time.UTC))}
	}
	equal(t, f.passes(from("2027-01-10")), 10)
	for _, anchor := range []string{"2027-01-15", "2027-01-16", "2027-01-09", "2027-01-15T11:59:00Z"} {
		equal(t, f.passes(from(anchor)), 0)
	}
	f.at("2027-02-10T00:00:00Z")
	equal(t, f.passes(from("2027-01-10")), 10)
}

func TestABillingMonthStaysPutWhenItsUserMoves(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "billed", Unit: masu.Requests, Amount: 10, Per: masu.PerBillingMonth}))
	in := func(name string) masu.Call {
		return masu.Call{User: "u1", Zone: zone(name), Anchor: when("2026-12-01T00:00:00+09:00")}
	}
	equal(t, f.passes(in("Asia/Tokyo")), 10)
	equal(t, f.consume(in("America/Los_Angeles")).Refusal.ResetsAt.Format(time.RFC3339), "2027-01-31T07:00:00-08:00")
	f.at("2027-01-31T15:00:00Z")
	equal(t, f.passes(in("America/Los_Angeles")), 10)
	equal(t, f.passes(in("Pacific/Kiritimati")), 0)
}

func TestARollingWindowNeverPassesItsLimitInAnySpan(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "rolling", Unit: masu.Requests, Amount: 5, Rolling: time.Minute}))
	random := rand.New(rand.NewPCG(2, 2))
	var admitted []time.Time
	for range 2000 {
		f.pass(time.Duration(random.IntN(9000)) * time.Millisecond)
		d, n := f.consume(alice), len(admitted)
		switch {
		case d.OK() && n >= 5 && f.Now().Sub(admitted[n-5]) <= time.Minute:
			t.Fatalf("six calls passed between %s and %s", admitted[n-5], f.Now())
		case d.OK():
			admitted = append(admitted, f.Now())
		case d.Refusal.ResetsAt.Sub(admitted[n-5]) > 61*time.Second || !d.Refusal.ResetsAt.After(f.Now()):
			t.Fatalf("at %s, a call of %s is said to count until %s", f.Now(), admitted[n-5], d.Refusal.ResetsAt)
		}
	}
}

func TestNodesWithSkewedClocksNeverPassALimit(t *testing.T) {
	f := start(t, free(masu.Limit{Name: "pace", Unit: masu.Requests, Amount: 10, Per: masu.PerMinute}))
	f.at("2027-01-15T12:00:30Z")
	equal(t, f.passes(alice), 10)
	f.at("2027-01-15T12:01:04Z")
	f.check(f.store.Sweep(t.Context(), masu.Millis(f.clock.Load()), 0))
	equal(t, f.passes(alice), 10)
	f.pass(-masu.MaxClockSkew)
	equal(t, f.passes(alice), 0)
}

func TestAClockThatJumpedAheadBlocksNobodyAfterwards(t *testing.T) {
	f := start(t, free(daily))
	f.at("2028-01-15T12:00:00Z")
	f.passes(alice)
	f.at("2027-01-15T12:00:00Z")
	equal(t, f.passes(alice), 10)
}

func TestAPlanAssignedAtMidnightGivesOneAllowance(t *testing.T) {
	policy := free(monthly)
	policy.Plans["paid"] = masu.Plan{Limits: []masu.Limit{daily}}
	f := start(t, policy)
	f.at("2027-01-16T00:00:00Z")
	f.update(func(u *masu.User) { u.Plan = "paid" })
	equal(t, f.passes(alice), 10)
	equal(t, f.usage(alice).Limits[0].StartsAt.Equal(when("2027-01-16T00:00:00Z")), true)
	f.at("2027-01-16T23:59:59Z")
	equal(t, f.passes(alice), 0)
}
