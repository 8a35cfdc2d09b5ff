package masu

import (
	"math"
	"time"
)

// Hour labels an hour of the service's calendar in decimal digits: 2027013123 is the last of January 2027.
type Hour int64

// Month labels a month in the same way: 202701.
type Month int64

// HourOf labels the hour that t's own clock shows.
func HourOf(t time.Time) Hour {
	year, month, day := t.Date()
	return Hour(year*1e6 + int(month)*1e4 + day*100 + t.Hour())
}

// Time gives the start of the hour in a zone.
func (h Hour) Time(zone *time.Location) time.Time {
	return time.Date(int(h/1e6), time.Month(h/1e4%100), int(h/100%100), int(h%100), 0, 0, 0, zone)
}

// Day gives the first hour of the same day.
func (h Hour) Day() Hour { return h - h%100 }

// Month gives the month that holds the hour.
func (h Hour) Month() Month { return Month(h / 1e4) }

// Start gives the month's first hour.
func (m Month) Start() Hour { return Hour(m*1e4 + 100) }

// Next gives the following month.
func (m Month) Next() Month {
	if m%100 == 12 {
		return m + 100 - 11
	}
	return m + 1
}

// Tally is a row of the ledger: the sum of some settled or expired calls.
type Tally struct {
	// Hour is the first hour of the time that the row covers.
	Hour  Hour   `json:"hour"`
	User  string `json:"user,omitzero"`
	Plan  string `json:"plan,omitzero"`
	Model string `json:"model,omitzero"`
	Sums  `json:"sums"`
}

// Sums are the figures of a Tally.
type Sums struct {
	Calls int64 `json:"calls"`
	// Estimated counts the calls whose amounts were estimates.
	Estimated    int64 `json:"estimated,omitzero"`
	Tokens       int64 `json:"tokens,omitzero"`
	OutputTokens int64 `json:"output_tokens,omitzero"`
	Cost         Money `json:"usd,omitzero"`
}

// Add adds other to s. Tokens and cost stop at the largest int64, which is over nine billion dollars.
func (s *Sums) Add(other Sums) {
	s.Calls += other.Calls
	s.Estimated += other.Estimated
	s.Tokens = addCapped(s.Tokens, other.Tokens)
	s.OutputTokens = addCapped(s.OutputTokens, other.OutputTokens)
	s.Cost = addCapped(s.Cost, other.Cost)
}

func addCapped[Number ~int64](a, b Number) Number {
	switch {
	case b > 0 && a > math.MaxInt64-b:
		return math.MaxInt64
	case b < 0 && a < math.MinInt64-b:
		return math.MinInt64
	}
	return a + b
}

// View is a way to read the ledger. No view lists a row that has no calls.
type View uint8

const (
	// ByHour has a row for each hour, plan and model, in no set order.
	ByHour View = iota
	// ByDay has a row for each day, user, plan and model, in no set order.
	ByDay
	// TopUsers has a row for each of a month's biggest spenders, the biggest first.
	TopUsers
	// SampleUsers has a row for each of a month's users, or for a sample that is blind to their usage.
	SampleUsers
)

// MaxTopUsers is the largest Limit of a TopUsers query.
const MaxTopUsers = 100

// TallyQuery selects rows of the ledger. No view reads more rows as the number of past calls grows,
// and only ByDay with no User reads more as the number of users does.
type TallyQuery struct {
	View View
	// From and To bound the Hour of ByHour and ByDay rows, inclusively.
	From, To Hour
	// User, if set, narrows ByDay to one user.
	User string
	// Month and Limit apply to TopUsers and SampleUsers, whose rows have no Model,
	// and the Plan of one of the user's latest calls.
	Month Month
	Limit int
}
