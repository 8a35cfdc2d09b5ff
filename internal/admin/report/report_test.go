package report_test

import (
	"encoding/csv"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/report"
	"github.com/masu/masu/internal/alerts"
	"github.com/masu/masu/store/embedded"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type service struct {
	*masu.Limiter
	t       *testing.T
	store   masu.Store
	watcher *alerts.Watcher
	clock   atomic.Pointer[time.Time]
}

func start(t *testing.T, at time.Time) *service {
	s := &service{t: t, store: must(embedded.OpenInMemory())}
	s.clock.Store(&at)
	now := func() time.Time { return *s.clock.Load() }
	policy := masu.Policy{Zone: at.Location(), DefaultPlan: "free", Plans: map[string]masu.Plan{"paid": {}, "free": {Limits: []masu.Limit{
		{Name: "daily", Unit: masu.Requests, Amount: 10, Per: masu.PerDay},
		{Name: "trial", Unit: masu.Requests, Amount: 7, Per: masu.PerDay, Shadow: true},
	}}}}
	s.watcher = must(alerts.New(s.store, alerts.Settings{Zone: at.Location()}, alerts.Options{Now: now}))
	s.Limiter = must(masu.New(s.store, policy, masu.Options{Now: now, Logger: slog.New(slog.DiscardHandler), Observe: func(e masu.Event) { s.watcher.Observe(&e) }}))
	t.Cleanup(func() {
		s.Close()
		s.watcher.Close()
		s.store.Close()
	})
	return s
}

func (s *service) wait(span time.Duration) { s.clock.Store(new(s.Now().Add(span))) }

func (s *service) call(user, plan string, times int) {
	for range times {
		must(s.Consume(s.t.Context(), masu.Call{User: user, Plan: plan, Model: "m", Cost: masu.Dollar}))
	}
}

func (s *service) overview(days int) *report.Overview {
	if err := s.watcher.Flush(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return must(report.ReadOverview(s.t.Context(), s.Limiter, s.store, days, masu.HourOf(s.Now()).Month()))
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestTheProjectionCarriesLastWeeksPaceIntoANewMonth(t *testing.T) {
	s := start(t, newYear.AddDate(0, 0, -10))
	for range 12 {
		s.call("u1", "paid", 2)
		s.wait(24 * time.Hour)
	}
	o := s.overview(30)
	expect(t, "spent, a day, projected", []masu.Money{o.Month.Spent, o.Month.PerDay, o.Month.Projected}, "[4 2 62]")
	expect(t, "30 days", o.Total.Cost, "24")
	expect(t, "7 days", s.overview(7).Total.Cost, "12")
}

func TestSpendPastTheLargestSumNeverShowsAsNegative(t *testing.T) {
	s := start(t, newYear.Add(5*time.Hour))
	for hour := range masu.Hour(3) {
		huge := masu.Tally{Hour: 2027010100 + hour, Sums: masu.Sums{Calls: 1, Cost: 1 << 62}}
		if err := s.store.Import(t.Context(), []masu.Item{{Tally: &huge}}); err != nil {
			t.Fatal(err)
		}
	}
	o := s.overview(7)
	const largest = "9223372036.854775807"
	expect(t, "total", o.Total.Cost, largest)
	expect(t, "spent", o.Month.Spent, largest)
	expect(t, "projected", o.Month.Projected, largest)
	expect(t, "a day", o.Month.PerDay, "1000000000")
}

func TestAFirstHourIsNotTakenForEveryHour(t *testing.T) {
	s := start(t, newYear)
	s.call("u1", "paid", 1)
	expect(t, "a day", s.overview(30).Month.PerDay, "1")
}

func TestHoursFollowAClockThatGoesBack(t *testing.T) {
	s := start(t, time.Date(2027, 11, 7, 0, 30, 0, 0, must(masu.LoadZone("America/New_York"))))
	for range 4 {
		s.wait(time.Hour)
		s.call("u1", "paid", 1)
	}
	o := s.overview(1)
	expect(t, "hours", len(o.Points), "23")
	expect(t, "the repeated hour", o.Points[20], "{2027110701 {2 0 0 0 2} 0}")
	expect(t, "calls", o.Total.Calls, "4")
}

func TestPercentilesAreAllowancesThatWouldHaveBeenEnough(t *testing.T) {
	s := start(t, newYear)
	for calls := 1; calls <= 20; calls++ {
		s.call(fmt.Sprint("u", calls), "paid", calls)
	}
	s.call("guest", "free", 3)
	o := s.overview(30)
	expect(t, "spreads", o.Spreads, "[{paid 20 [10 15 18 19 20] [10 15 18 19 20]} {free 1 [3 3 3 3 3] [3 3 3 3 3]}]")
	expect(t, "the top spender", o.Top[0].User, "u20")
	expect(t, "plans", o.ByPlan(), "[{paid {210 0 0 0 210}} {free {3 0 0 0 3}}]")
}

func TestShadowRefusalsAreKeptApartFromRealOnes(t *testing.T) {
	s := start(t, newYear)
	s.call("u1", "free", 12)
	o := s.overview(7)
	expect(t, "refused", []int64{o.Refused, o.Points[6].Refused}, "[2 2]")
	expect(t, "real", o.Refusals(false), "[{{free daily limit_reached false} 2 10}]")
	expect(t, "shadow", o.Refusals(true), "[{{free trial limit_reached true} 3 10}]")
}

func TestUsersLeaveTheNearListOnceResetUpgradedOrRenewed(t *testing.T) {
	s := start(t, newYear)
	near := func() (users []string) {
		for _, a := range s.overview(7).Near {
			users = append(users, fmt.Sprint(a.User, " ", a.Used))
		}
		return users
	}
	for user, calls := range map[string]int{"far": 7, "near": 9, "out": 10, "reset": 10, "upgraded": 10} {
		s.call(user, "free", calls)
	}
	s.wait(time.Minute)
	s.call("upgraded", "paid", 1)
	if err := s.Reset(t.Context(), "reset"); err != nil {
		t.Fatal(err)
	}
	expect(t, "today", near(), "[out 10 near 9]")
	s.wait(24 * time.Hour)
	expect(t, "tomorrow", near(), "[]")
}

func TestNoCellRunsAsAFormulaOrLosesDigits(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", "+81": "'+81", "-2": "'-2", "@SUM(A1)": "'@SUM(A1)", "＝1+1": "'＝1+1", " 　=1": "' 　=1", "'quoted": "''quoted",
		"a;=1+1;": "a;'=1+1;", `a;"=1"`: `a;'"=1"`, "007": "'007", "108234567890123456789": "'108234567890123456789",
		"0": "0", "123456789012345": "123456789012345", "0x": "0x", "\u200b=1": "'\u200b=1", "山;+1": "山;'+1",
		"12345": "12345", "山田, \"太郎\"": "山田, \"太郎\"", "a-b@example.com": "a-b@example.com",
	} {
		var file strings.Builder
		err := report.WriteCSV(&file, func(yield func(masu.Tally, error) bool) {
			yield(masu.Tally{Hour: 2027010100, User: name, Plan: name, Model: name}, nil)
		})
		if err != nil {
			t.Fatal(err)
		}
		row := must(csv.NewReader(strings.NewReader(file.String())).ReadAll())[1]
		expect(t, name, row[1:4], fmt.Sprint([]string{want, want, want}))
	}
}

func BenchmarkWriteCSV(b *testing.B) {
	row := masu.Tally{Hour: 2027010100, User: "3f2b8c1e-7a54-4d09-b6e1-52c0a9d47f18", Plan: "free", Model: "gpt-5-mini"}
	row.Sums = masu.Sums{Calls: 7, Tokens: 10_500, OutputTokens: 3500, Cost: 21_000_000}
	err := report.WriteCSV(io.Discard, func(yield func(masu.Tally, error) bool) {
		for b.Loop() {
			yield(row, nil)
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}
