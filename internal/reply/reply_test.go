package reply_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/reply"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestLanguageFollowsAcceptLanguage(t *testing.T) {
	const fallback = "fallback"
	for header, want := range map[string]masu.Language{
		"ja": masu.Japanese, "JA-jp": masu.Japanese, "en-US,ja;q=0.9": masu.English, "fr, en;q=0.5, ja;q=0.8": masu.Japanese,
		"": fallback, "*": fallback, "fr": fallback, "ja;q=0": fallback, ";;;": fallback,
	} {
		if got := reply.Language(http.Header{"Accept-Language": {header}}, fallback); got != want {
			t.Errorf("%q gave %q, want %q", header, got, want)
		}
	}
}

func TestSDKsRetryOnlyWhenTheWaitIsShort(t *testing.T) {
	for _, c := range []struct {
		problem      reply.Problem
		status       int
		after, retry string
	}{
		{reply.Problem{Code: masu.LimitReached, ResetsAt: now.Add(16 * 24 * time.Hour)}, 429, "1382400", "false"},
		{reply.Problem{Code: masu.LimitReached, ResetsAt: now.Add(time.Minute)}, 429, "60", "false"},
		{reply.Problem{Code: masu.LimitReached, ResetsAt: now.Add(1500 * time.Millisecond)}, 429, "2", "true"},
		{reply.Problem{Code: masu.LimitReached}, 429, "", "false"},
		{reply.Problem{Code: masu.LimitBusy, ResetsAt: now.Add(time.Hour)}, 429, "1", "true"},
		{reply.Problem{Code: reply.StoreUnavailable}, 503, "1", "true"},
		{reply.Problem{Code: reply.Overloaded}, 503, "1", "true"},
		{reply.Problem{Code: reply.UpstreamTimeout}, 504, "1", "true"},
		{reply.Problem{Code: reply.AnswerGone}, 409, "", "false"},
		{reply.Problem{Code: masu.UnboundedCost}, 400, "", "false"},
	} {
		header := http.Header{}
		c.problem.SetHeaders(header, now)
		if reply.Status(c.problem.Code) != c.status || header.Get("Retry-After") != c.after || header.Get("X-Should-Retry") != c.retry {
			t.Errorf("%+v: status %d, headers %v", c, reply.Status(c.problem.Code), header)
		}
	}
}

func TestRateLimitFieldsListEnforcedRequestLimitsInASCII(t *testing.T) {
	header := http.Header{}
	reply.SetHeaders(header, &masu.Decision{Limits: []masu.Status{
		{Name: "daily", Limit: 10, Remaining: 0, Credit: 5, ResetsAt: now.Add(time.Hour), Length: 24 * time.Hour},
		{Name: `分"`, Limit: 3, Remaining: 2, ResetsAt: now.Add(time.Millisecond), Length: time.Minute},
		{Name: "trial", Shadow: true},
		{Name: "monthly", Unit: masu.USD},
	}}, now)
	for name, want := range map[string]string{
		"Masu-Remaining":   "2",
		"RateLimit":        `"daily";r=5;t=3600;a=5;w=3600, "%E5%88%86%22";r=2;t=1;a=2;w=1`,
		"RateLimit-Policy": `"daily";q=10;w=86400, "%E5%88%86%22";q=3;w=60`,
	} {
		if got := header.Get(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestAnyNameStaysTextInJSON(t *testing.T) {
	const name = "\"\\</script>\u2028山田\x01"
	var got struct{ User, Plan string }
	if err := json.Unmarshal(reply.AppendDecision(nil, &masu.Decision{User: name, Plan: "\xff"}), &got); err != nil {
		t.Fatal(err)
	}
	if got.User != name || got.Plan != "\uFFFD" {
		t.Errorf("got %+v", got)
	}
}
