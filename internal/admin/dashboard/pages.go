package dashboard

import (
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/input"
	"github.com/masu/masu/internal/admin/report"
)

const (
	usualDays   = 30
	listedCalls = 20
	listedRows  = 50
)

var ranges = []int{1, 7, usualDays, 90}

type overviewPage struct {
	*report.Overview
	Ranges []int
	// Months are this one and the last. Shown is the one whose users are described.
	Months [2]time.Time
	Shown  time.Time
	// Cap is the service's monthly budget, if it has one.
	Cap masu.Money
}

func (d *dashboard) showOverview(v *visit) error {
	query := v.page.Query()
	days, _ := strconv.Atoi(query.Get("days")) // What is not a range means the usual one.
	chosen := slices.Contains(ranges, days)
	if !chosen {
		days = usualDays
	}
	thisMonth := masu.HourOf(v.Now).Month().Start().Time(time.UTC)
	page := overviewPage{Ranges: ranges, Months: [2]time.Time{thisMonth, thisMonth.AddDate(0, -1, 0)}, Shown: thisMonth}
	if query.Get("month") == "last" {
		page.Shown = page.Months[1]
	}
	d.Flush(v.r.Context())
	read := func(days int) (err error) {
		page.Overview, err = report.ReadOverview(v.r.Context(), d.Limiter, d.Store, days, masu.HourOf(page.Shown).Month())
		return err
	}
	err := read(days)
	// On a service's first day, its hours say more than one bar would.
	if err == nil && !chosen && page.Total.Calls > 0 && page.Total.Calls == page.Points[days-1].Calls {
		err = read(1)
	}
	if err != nil {
		return err
	}
	for _, s := range page.Budgets {
		if s.Unit == masu.USD && !s.Rolling && s.StartsAt.Equal(page.Month.Start) && s.Length == page.Month.End.Sub(page.Month.Start) {
			page.Cap = masu.Money(s.Limit)
		}
	}
	return v.show("overview", page)
}

// Brim is the amount that fills the month's box.
func (p overviewPage) Brim() masu.Money {
	if p.Cap > 0 {
		return p.Cap
	}
	return min(p.Month.Projected, masu.MaxLimit) * 6 / 5
}

type userPage struct {
	ID string
	report.User
	History *report.Usage
	Calls   []masu.Hold
	Plans   []string
	// CreditID makes a form that is sent twice grant once.
	CreditID string
}

// Overridden reports whether a limit's amount is the user's own.
func (p userPage) Overridden(s masu.Status) bool {
	override, ok := p.Overrides[s.Name]
	return ok && override.Unit == s.Unit && !s.Shared
}

func (d *dashboard) showUser(v *visit) error {
	query := v.page.Query()
	if query.Has("find") {
		if id := strings.TrimSpace(query.Get("find")); id != "" {
			return v.redirect(userPath(id))
		}
		return v.redirect("/")
	}
	page := userPage{ID: query.Get("id"), Plans: slices.Sorted(maps.Keys(d.Policy.Plans)), CreditID: "dashboard-" + rand.Text()}
	ctx := v.r.Context()
	var err error
	// This comes first, since it checks the ID.
	if page.User, err = report.ReadUser(ctx, d.Limiter, d.Store, page.ID, ""); err != nil {
		return reword(err, input.Invalid("That is not a user ID: it is empty or too long, or has a control character."))
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		page.History, err = report.ReadHistory(ctx, d.Store, page.ID, usualDays, v.Now)
		return err
	})
	reads.Go(func() (err error) {
		page.Calls, err = d.Store.Holds(ctx, masu.HoldQuery{User: page.ID, Limit: listedCalls})
		return err
	})
	if err := reads.Wait(); err != nil {
		return err
	}
	return v.show("user", page)
}

type recordsPage struct {
	Expired []masu.Hold
	// More says that there are expired holds besides those listed.
	More    bool
	Changes []masu.AuditEntry
	// Oldest is when the first of the listed holds started.
	Oldest, MonthStart time.Time
}

func (d *dashboard) showRecords(v *visit) error {
	page := recordsPage{Oldest: v.Now, MonthStart: masu.HourOf(v.Now).Month().Start().Time(time.UTC)}
	expired, err := d.Limiter.ExpiredHolds(v.r.Context(), time.Unix(0, 0), masu.Never.Time(), listedRows+1)
	if err != nil {
		return err
	}
	page.Expired, page.More = expired[:min(len(expired), listedRows)], len(expired) > listedRows
	slices.SortFunc(page.Expired, func(a, b masu.Hold) int { return int(b.Started - a.Started) })
	if len(page.Expired) > 0 {
		page.Oldest = page.Expired[len(page.Expired)-1].Started.Time().In(v.Now.Location())
	}
	if page.Changes, err = d.Limiter.AuditLog(v.r.Context(), listedRows); err != nil {
		return err
	}
	return v.show("records", page)
}
