package admin_test

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin"
	"github.com/masu/masu/internal/alerts"
)

// browse sends what a browser would: a cookie and a form, and no key.
func (f *fixture) browse(cookie, route, form string, headers ...string) answer {
	return f.raw(route, form, append([]string{"Authorization", "", "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded"}, headers...)...)
}

func (a answer) cookie() string {
	cookie, _, _ := strings.Cut(a.Header().Get("Set-Cookie"), ";")
	return cookie
}

func (f *fixture) signIn() (cookie, token string) {
	cookie = f.browse("", "POST /signin", "key="+key).is(303).cookie()
	page := f.browse(cookie, "GET /", "").is(200).Body.String()
	return cookie, regexp.MustCompile(`name="token" value="(\w+)"`).FindStringSubmatch(page)[1]
}

func TestPagesNeedASession(t *testing.T) {
	f := newFixture(t)
	for _, route := range []string{"GET /", "GET /user?id=u1", "POST /user?id=u1", "GET /records", "POST /records", "GET /export.csv", "GET /other"} {
		if to := f.browse("masu_session=guess", route, "do=block").is(303).Header().Get("Location"); !strings.HasPrefix(to, "/signin?") {
			t.Errorf("%s led to %s", route, to)
		}
	}
	if cookie := f.browse("", "POST /signin", "key=wrong").is(403).cookie(); cookie != "" {
		t.Errorf("a wrong key got the cookie %s", cookie)
	}
	f.raw("GET /", "").is(200, "Overview")
}

func TestAnAddressThatGuessesTheKeyIsLockedOutForAMinute(t *testing.T) {
	f := newFixture(t)
	cookie, _ := f.signIn()
	for i := range 5 {
		f.browse("", "POST /signin", fmt.Sprint("key=typed", i)).is(403)
		f.api("GET /v1/audit", "", "Authorization", fmt.Sprint("Bearer sent", i)).is(401)
	}
	f.browse("", "POST /signin", "key="+key).is(429, "Wait a minute")
	f.raw("GET /", "").is(303)
	if wait := f.api("GET /v1/audit", "").is(429).Header().Get("Retry-After"); wait != "60" {
		t.Errorf("Retry-After is %q", wait)
	}

	f.browse(cookie, "GET /", "").is(200)
	elsewhere, w := request("GET /v1/audit", ""), httptest.NewRecorder()
	elsewhere.RemoteAddr = "192.0.2.2:1234"
	f.handler.ServeHTTP(w, elsewhere)
	answer{w, t}.is(200)

	f.wait(time.Minute)
	f.api("GET /v1/audit", "").is(200)
}

func TestAClientWithAnOldKeyLocksNobodyOut(t *testing.T) {
	f := newFixture(t)
	for range 50 {
		f.raw("GET /metrics", "", "Authorization", "Bearer old").is(401)
	}
	f.raw("GET /metrics", "").is(200)
}

func TestTheOverviewShowsRefusalsThatWereOnlyInMemory(t *testing.T) {
	f := newFixture(t)
	watcher := must(alerts.New(f.store, alerts.Settings{Zone: tokyo}, alerts.Options{Now: f.Now}))
	defer watcher.Close()
	f.options.Flush = watcher.Flush
	f.handler = admin.New(f.options)
	watcher.Observe(&masu.Event{Decision: masu.Decision{Plan: "free", Refusal: &masu.Refusal{Code: masu.Forbidden}}})
	f.raw("GET /", "").is(200, "Blocked or not allowed")
}

func TestASessionEndsBySigningOutByTimeOrWithTheKey(t *testing.T) {
	f := newFixture(t)
	cookie, token := f.signIn()
	f.browse(cookie, "GET /v1/audit", "").is(401)
	f.browse(cookie, "POST /signout", "token="+token).is(303)
	f.browse(cookie, "GET /", "").is(303)

	cookie, _ = f.signIn()
	f.wait(12 * time.Hour)
	f.browse(cookie, "GET /", "").is(303)

	cookie, _ = f.signIn()
	f.handler = admin.New(f.options)
	f.browse(cookie, "GET /", "").is(200)
	f.options.Key += "2"
	f.handler = admin.New(f.options)
	f.browse(cookie, "GET /", "").is(303)
}

func TestTheSessionCookieIsOutOfScriptsReach(t *testing.T) {
	reply := newFixture(t).browse("", "POST /signin", "key=+"+key+"%0A", "X-Forwarded-Proto", "https").is(303)
	if cookie := reply.Header().Get("Set-Cookie"); !strings.HasSuffix(cookie, "HttpOnly; Secure; SameSite=Lax") || strings.Contains(cookie, key) {
		t.Errorf("the cookie is %s", cookie)
	}
	if policy := reply.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %s", policy)
	}
}

func TestASignInLinkWorksForFiveMinutes(t *testing.T) {
	f := newFixture(t)
	link := admin.SignInLink(key, f.Now())
	f.browse(f.browse("", "GET "+link, "").is(303).cookie(), "GET /", "").is(200)
	f.browse("", "GET "+strings.Replace(link, "=1", "=2", 1), "").is(400)
	f.wait(5 * time.Minute)
	f.browse("", "GET "+link, "").is(400, "expired")
}

func TestSigningInNeverLeadsToAnotherSite(t *testing.T) {
	f := newFixture(t)
	for next, want := range map[string]string{
		"//example.com": "/", "https://example.com/user?id=1": "/user?id=1", `/\example.com`: "/", "javascript:1": "/", "/records": "/records",
	} {
		if got := f.browse("", "POST /signin?next="+url.QueryEscape(next), "key="+key).Header().Get("Location"); got != want {
			t.Errorf("%s led to %s, want %s", next, got, want)
		}
	}
}

func TestAFormFromElsewhereChangesNothing(t *testing.T) {
	f := newFixture(t)
	cookie, token := f.signIn()
	_, anothersToken := f.signIn()
	const route = "POST /user?id=u1"
	f.browse(cookie, route, "do=block").is(403)
	f.browse(cookie, route, "do=block&token="+anothersToken).is(403)
	f.browse(cookie, route, "do=block&token="+token, "Sec-Fetch-Site", "same-site").is(403)
	f.browse(cookie, route, "do=block&token="+token, "Origin", "http://other.example").is(403)
	f.browse(cookie, "GET /user?id=u1&do=block&token="+token, "").is(200)
	if must(f.User(t.Context(), "u1")).Blocked {
		t.Fatal("the user was blocked")
	}
	f.browse(cookie, route, "do=block&token="+token, "Sec-Fetch-Site", "same-origin").is(303)
	if !must(f.User(t.Context(), "u1")).Blocked {
		t.Error("the dashboard's own form did nothing")
	}
}

func TestACreditFormSentTwiceGrantsOnceAndADecimalCommaIsRefused(t *testing.T) {
	f := newFixture(t)
	cookie, token := f.signIn()
	form := "do=credit&unit=usd&credit_id=c1&token=" + token + "&amount="
	f.browse(cookie, "POST /user?id=u1", form+"1,50", "Accept-Language", "ja").is(400, "0 より大きい数", `value="1,50"`)
	f.browse(cookie, "POST /user?id=u1", form+"1,500").is(303)
	f.browse(cookie, "POST /user?id=u1", form+"1,500").is(303)
	f.browse(cookie, "GET /user?id=u1", "").is(200, "$1,500.00 left")
}

func TestWhatTheLimiterRefusesIsExplainedInJapanese(t *testing.T) {
	f := newFixture(t)
	cookie, token := f.signIn()
	for _, c := range []struct{ route, form, want string }{
		{"GET /user?id=%00", "", "ユーザー ID が正しくありません"},
		{"POST /user?id=" + strings.Repeat("x", 256+1), "do=block", "ユーザー ID が正しくありません"},
		{"POST /user?id=u1", "do=plan&plan=retired", "そのプランは設定にありません"},
		{"POST /user?id=u1", "do=credit&unit=requests&amount=9000000000000000000", "数量が大きすぎる"},
		{"GET /export.csv?from=2027-01-02&to=2027-01-01", "", "終了日には開始日以降"},
	} {
		f.browse(cookie, c.route, c.form+"&token="+token, "Accept-Language", "ja").is(400, c.want)
	}
}

func TestAPageThatFailsSaysWhy(t *testing.T) {
	f := newFixture(t)
	f.raw("GET /user?id=%00", "").is(400, "control character")
	f.raw("GET /nowhere", "").is(404, "no such page")
	f.store.failAtRow.Store(1)
	f.raw("GET /", "").is(503, "did not answer")
}

// populate gives the store some users, and 90 days of hours on two plans and five models.
func (f *fixture) populate(users int) {
	var items []masu.Item
	add := func(row masu.Tally, n int) {
		row.Plan, row.Model, row.Sums = []string{"free", "paid"}[n%2], fmt.Sprint("m", n%5), masu.Sums{Calls: 10, Cost: masu.Money(n%9973) * 1000}
		items = append(items, masu.Item{Tally: &row})
	}
	for n := range users {
		add(masu.Tally{Hour: 2027011500, User: fmt.Sprint("user-", n)}, n)
	}
	for n := range 90 * 24 * 10 {
		add(masu.Tally{Hour: masu.HourOf(f.Now().Add(-time.Duration(n/10) * time.Hour))}, n)
	}
	for batch := range slices.Chunk(items, 1000) {
		if err := f.store.Import(f.t.Context(), batch); err != nil {
			f.t.Fatal(err)
		}
	}
}

func TestABigServiceIsSummedInFullAndItsUsersAreSampled(t *testing.T) {
	f := newFixture(t)
	f.populate(6000)
	f.raw("GET /?days=7", "").is(200, "15,700", "user-5999", "a sample of 5,000 users")
	f.raw("GET /user?id=user-5999", "").is(200, "200 requests", "10 calls")
	f.raw("GET /records", "").is(200, "Export")
}

func BenchmarkPagesAtAMillionUsers(b *testing.B) {
	f := newFixture(b)
	f.populate(1_000_000)
	for name, path := range map[string]string{"overview": "/?days=30", "overview90": "/?days=90", "user": "/user?id=user-5", "records": "/records"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.raw("GET "+path, "").is(200)
			}
		})
	}
}
