package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/alerts"
)

// Overview is the state of the whole service.
type Overview struct {
	*Usage
	Month Projection
	// Budgets are the limits that all users share.
	Budgets []masu.Status
	Near    []alerts.Alert

	// Top and Spreads describe the month that was asked for.
	Top     []masu.Tally
	Spreads []Spread
	// Sampled is how many users Spreads describes, if that is not all of them.
	Sampled int
}

// Projection is this month's spend so far, and at its end if the recent pace holds.
type Projection struct {
	Spent, Projected, PerDay masu.Money
	Start, End               time.Time
}

// Spread is how much the users of one plan used in a month, at each of the Percentiles.
type Spread struct {
	Plan  string
	Users int
	Calls [len(Percentiles)]int64
	Cost  [len(Percentiles)]masu.Money
}

// Percentiles are those of a Spread.
var Percentiles = [...]int{50, 75, 90, 95, 99}

const (
	listedUsers = 8
	sampleUsers = 5000
	// paceOver is a whole week, so that the day of the week does not sway the projection.
	paceOver = 7 * 24 * time.Hour
	// anyCaller is a visitor who never calls, through whose eyes the shared limits are read.
	anyCaller = masu.VisitorPrefix + "0.0.0.0"
)

// ReadOverview reads the usage of the last days, and the users of a month.
func ReadOverview(ctx context.Context, limiter *masu.Limiter, store masu.Store, days int, month masu.Month) (*Overview, error) {
	now := limiter.Now()
	o := &Overview{Usage: newUsage(days, now)}
	var refusals []alerts.Count
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return o.readLedger(ctx, store, now) })
	from := o.from()
	reads.Go(func() (err error) {
		refusals, err = alerts.Refusals(ctx, store, from)
		return err
	})
	reads.Go(func() error { return o.readNear(ctx, limiter, store) })
	reads.Go(func() error { return o.readUsers(ctx, store, month) })
	reads.Go(func() error {
		standing, err := limiter.UsageOf(ctx, anyCaller, "")
		o.Budgets = slices.DeleteFunc(standing.Limits, func(s masu.Status) bool { return !s.Shared || s.Shadow || len(s.By) > 0 })
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for _, count := range refusals {
		o.addRefusals(count)
	}
	return o, nil
}

func (o *Overview) readLedger(ctx context.Context, store masu.Store, now time.Time) error {
	zone, thisHour, weekAgo := now.Location(), masu.HourOf(now), masu.HourOf(now.Add(-paceOver))
	month, first := thisHour.Month(), thisHour
	var thisMonth, lastWeek masu.Sums
	for row, err := range store.Tallies(ctx, masu.TallyQuery{View: masu.ByHour, From: min(o.from(), month.Start(), weekAgo), To: thisHour}) {
		if err != nil {
			return err
		}
		o.add(row)
		first = min(first, row.Hour)
		if row.Hour.Month() == month {
			thisMonth.Add(row.Sums)
		}
		if row.Hour >= weekAgo {
			lastWeek.Add(row.Sums)
		}
	}
	p := &o.Month
	p.Start, p.End = masu.PerMonth.Window(now, zone, time.Time{})
	// A young service is judged by its own age, but its first hour is not taken for every hour of the day.
	watched := max(now.Sub(max(first, weekAgo).Time(zone)), 24*time.Hour)
	costOver := func(span time.Duration) masu.Money {
		return masu.Money(min(float64(lastWeek.Cost)/watched.Hours()*span.Hours(), masu.MaxLimit))
	}
	p.Spent, p.PerDay = thisMonth.Cost, costOver(24*time.Hour)
	thisMonth.Add(masu.Sums{Cost: costOver(p.End.Sub(now))})
	p.Projected = thisMonth.Cost
	return nil
}

// readNear takes the latest alerts and brings them up to date, which drops users who have since been reset or upgraded.
func (o *Overview) readNear(ctx context.Context, limiter *masu.Limiter, store masu.Store) error {
	near, err := alerts.Near(ctx, store, limiter.Now())
	if err != nil {
		return err
	}
	near = slices.DeleteFunc(near, func(a alerts.Alert) bool { return a.User == "" && len(a.By) == 0 }) // It is among the Budgets.
	for batch := range slices.Chunk(near[:min(len(near), 8*listedUsers)], 2*listedUsers) {
		var reads errgroup.Group
		for i := range batch {
			reads.Go(func() error { return refresh(ctx, limiter, store, &batch[i]) })
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for _, a := range batch {
			same := func(b alerts.Alert) bool { return a.User == b.User && a.Name == b.Name && maps.Equal(a.By, b.By) }
			if a.Limit > 0 && len(o.Near) < listedUsers && !slices.ContainsFunc(o.Near, same) {
				o.Near = append(o.Near, a)
			}
		}
		if len(o.Near) == listedUsers {
			break
		}
	}
	slices.SortStableFunc(o.Near, func(a, b alerts.Alert) int {
		return cmp.Compare(float64(b.Used)/float64(b.Limit), float64(a.Used)/float64(a.Limit))
	})
	return nil
}

// refresh empties an alert that no longer holds. One for a split counter stays as it was raised.
func refresh(ctx context.Context, limiter *masu.Limiter, store masu.Store, a *alerts.Alert) error {
	if len(a.By) > 0 {
		return nil
	}
	user, err := ReadUser(ctx, limiter, store, a.User, "")
	if err != nil {
		return err
	}
	standing := user.Standing
	i := slices.IndexFunc(standing.Limits, func(s masu.Status) bool {
		return s.Name == a.Name && s.Limit == a.Limit && float64(s.Used)*100 >= float64(s.Limit)*float64(min(a.Threshold, alerts.ExhaustedFrom))
	})
	if i < 0 {
		*a = alerts.Alert{}
		return nil
	}
	s := standing.Limits[i]
	a.Plan, a.Used, a.Credit, a.ResetsAt = standing.Plan, s.Used, s.Credit, s.ResetsAt
	return nil
}

func (o *Overview) readUsers(ctx context.Context, store masu.Store, month masu.Month) error {
	for row, err := range store.Tallies(ctx, masu.TallyQuery{View: masu.TopUsers, Month: month, Limit: listedUsers}) {
		if err != nil {
			return err
		}
		o.Top = append(o.Top, row)
	}
	users, plans := 0, map[string][]masu.Sums{}
	for row, err := range store.Tallies(ctx, masu.TallyQuery{View: masu.SampleUsers, Month: month, Limit: sampleUsers}) {
		if err != nil {
			return err
		}
		users, plans[row.Plan] = users+1, append(plans[row.Plan], row.Sums)
	}
	if users >= sampleUsers {
		o.Sampled = users
	}
	for _, plan := range slices.Sorted(maps.Keys(plans)) {
		o.Spreads = append(o.Spreads, spreadOf(plan, plans[plan]))
	}
	slices.SortStableFunc(o.Spreads, func(a, b Spread) int { return b.Users - a.Users })
	return nil
}

// spreadOf goes by nearest rank: a limit of that size would have been enough for at least that share of users.
func spreadOf(plan string, users []masu.Sums) Spread {
	s := Spread{Plan: plan, Users: len(users)}
	rank := func(percentile int) int { return (len(users)*percentile+99)/100 - 1 }
	slices.SortFunc(users, func(a, b masu.Sums) int { return cmp.Compare(a.Calls, b.Calls) })
	for i, percentile := range Percentiles {
		s.Calls[i] = users[rank(percentile)].Calls
	}
	slices.SortFunc(users, func(a, b masu.Sums) int { return cmp.Compare(a.Cost, b.Cost) })
	for i, percentile := range Percentiles {
		s.Cost[i] = users[rank(percentile)].Cost
	}
	return s
}
