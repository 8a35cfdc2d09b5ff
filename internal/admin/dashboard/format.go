package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/report"
)

// locale writes text, times and amounts in one language.
type locale masu.Language

func (l locale) functions() template.FuncMap {
	return template.FuncMap{
		"t": l.text, "n": l.count, "time": l.time, "span": l.span, "amount": amount, "quantity": l.quantity, "chart": l.chart, "callState": l.callState,
		"number": number, "money": money, "percent": percent, "fraction": fraction, "width": barWidth, "box": newBox,
		"asset": assetPath, "userPath": userPath, "topShares": topShares, "confirmation": newConfirmation,
		"percentiles": func() []int { return report.Percentiles[:] },
		"label":       func(name string) string { return l.text(cmp.Or(labels[name], name)) },
		"each":        func(total masu.Money, calls int64) masu.Money { return total / masu.Money(max(calls, 1)) },
		"sum":         func(a, b int64) int64 { return a + b },
		"pair":        func(a, b any) [2]any { return [2]any{a, b} },
	}
}

// text translates, and fills in the arguments.
func (l locale) text(english string, args ...any) string {
	if translated, ok := japanese[english]; ok && masu.Language(l) == masu.Japanese {
		english = translated
	}
	if len(args) == 0 {
		return english
	}
	return fmt.Sprintf(english, args...)
}

// count writes a number of things, such as "1 call" or "2,000 calls".
func (l locale) count(plural string, n any) string {
	digits := number(n)
	text := l.text(plural, digits)
	if digits == "1" {
		text = strings.TrimSuffix(text, "s")
	}
	return text
}

func (l locale) span(days int) string {
	if days == 1 {
		return l.text("24 hours")
	}
	return l.count("%s days", days)
}

// time translates the layout, since languages order a date differently.
func (l locale) time(layout string, at time.Time) string { return at.Format(l.text(layout)) }

// quantity is an amount with its unit.
func (l locale) quantity(unit masu.Unit, n int64) string {
	switch unit {
	case masu.Requests:
		return l.count("%s requests", n)
	case masu.Tokens:
		return l.count("%s tokens", n)
	case masu.Concurrent:
		return l.count("%s at once", n)
	default:
		return amount(unit, n)
	}
}

func amount(unit masu.Unit, amount int64) string {
	if unit == masu.USD {
		return money(masu.Money(amount))
	}
	return number(amount)
}

func (l locale) callState(hold masu.Hold) string {
	switch {
	case hold.State == masu.Open:
		return l.text("Running")
	case hold.State == masu.Released:
		return l.text("Not charged")
	case hold.State == masu.Expired:
		return l.text("Expired")
	case hold.Spend.Estimated:
		return l.text("Estimated")
	}
	return l.text("Settled")
}

// grouped puts commas in numbers, which both languages do alike.
var grouped = message.NewPrinter(language.English)

func number(n any) string { return grouped.Sprintf("%d", n) }

// money shows cents, and more places for small amounts, so that no charge looks like nothing.
func money(amount masu.Money) string {
	dollars, places := float(amount)/float(masu.Dollar), 2
	switch {
	case amount >= masu.Dollar || amount%masu.Cent == 0:
	case amount >= 10*masu.Cent:
		places = 3
	default:
		places = max(4, -int(math.Floor(math.Log10(dollars))))
	}
	return grouped.Sprintf("$%."+strconv.Itoa(places)+"f", dollars)
}

// float takes a count or an amount of money, since templates cannot convert.
func float(n any) float64 {
	if amount, ok := n.(masu.Money); ok {
		return float64(amount)
	}
	return float64(n.(int64))
}

// fraction is 1 for a limit of zero, which is always used up.
func fraction(part, whole any) float64 {
	if float(whole) == 0 {
		return 1
	}
	return float(part) / float(whole)
}

// percent rounds down, so that only what is full shows 100%.
func percent(part, whole any) string {
	switch share := float(part) * 100 / float(whole); {
	case float(whole) == 0:
		return "–"
	case share > 0 && share < 0.1:
		return "<0.1%"
	case share > 0 && share < 10:
		return fmt.Sprintf("%.1f%%", math.Floor(share*10)/10)
	default:
		return grouped.Sprintf("%.0f%%", math.Floor(share))
	}
}

// barWidth sizes a bar by an attribute, since the content policy allows no inline style.
func barWidth(part, whole any) string {
	return fmt.Sprintf("%.1f%%", 100*min(float(part)/max(float(whole), 1), 1))
}

func userPath(id string) string { return "/user?" + url.Values{"id": {id}}.Encode() }
