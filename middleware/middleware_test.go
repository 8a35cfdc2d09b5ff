package middleware_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/middleware"
	"github.com/masu/masu/store/embedded"
)

// newGuard allows 10 requests a day and $1 a month, and holds 5 cents for each of u1's calls.
func newGuard(t *testing.T) middleware.Guard {
	t.Helper()
	store, err := embedded.OpenInMemory()
	if err != nil {
		t.Fatal(err)
	}
	limiter, err := masu.New(store, masu.Policy{Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{
		{Name: "daily", Unit: masu.Requests, Amount: 10, Per: masu.PerDay},
		{Name: "monthly", Unit: masu.USD, Amount: int64(masu.Dollar), Per: masu.PerMonth},
	}}}}, masu.Options{Now: func() time.Time { return time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = limiter.Close(), store.Close() })
	return middleware.Guard{Limiter: limiter, Identify: func(*http.Request) (masu.Call, error) {
		return masu.Call{User: "u1", Cost: 5 * masu.Cent}, nil
	}}
}

func serve(handler http.Handler) (w *httptest.ResponseRecorder) {
	w = httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	return w
}

func counting(served *atomic.Int64) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) })
}

func TestExactlyTenOfABurstAreServed(t *testing.T) {
	guard := newGuard(t)
	var served atomic.Int64
	handler := guard.Limit(counting(&served))
	var calls sync.WaitGroup
	for range 100 {
		calls.Go(func() { serve(handler) })
	}
	calls.Wait()
	w := serve(handler)
	if served.Load() != 10 || w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") != "43200" {
		t.Errorf("%d served, then status %d with %v", served.Load(), w.Code, w.Header())
	}
	for _, body := range []string{w.Body.String(), serve(guard.Usage()).Body.String()} {
		if !strings.Contains(body, `"unit":"usd","fraction_used":0.5,"resets_at"`) {
			t.Errorf("money is not shown as a fraction alone: %s", body)
		}
	}

	guard.Refuse = func(w http.ResponseWriter, _ *http.Request, status int, d masu.Decision) {
		http.Error(w, d.Refusal.Limit, status)
	}
	w = serve(guard.Limit(counting(&served)))
	if w.Code != http.StatusTooManyRequests || w.Body.String() != "daily\n" || w.Header().Get("Masu-Refusal") != "limit_reached" {
		t.Errorf("the app's own refusal: %d %s %v", w.Code, w.Body, w.Header())
	}
}

func TestWhatARequestIsCharged(t *testing.T) {
	charge := func(r *http.Request, cost masu.Money) { middleware.Charge(r.Context(), masu.Spend{Cost: cost}) }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"what was held": {func(http.ResponseWriter, *http.Request) {}, "1 for 0.05"},
		"the sum of its charges": {func(_ http.ResponseWriter, r *http.Request) {
			charge(r, masu.Cent)
			charge(r, -masu.Cent)
			charge(r, 2*masu.Cent)
		}, "1 for 0.03"},
		"its charges under a model that cannot be recorded": {func(_ http.ResponseWriter, r *http.Request) {
			middleware.Charge(r.Context(), masu.Spend{Model: "m\n", Cost: masu.Cent})
		}, "1 for 0.01"},
		"nothing after an error status": {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusBadGateway) }, "0 for 0"},
		"nothing after a panic":         {func(http.ResponseWriter, *http.Request) { panic("bug") }, "0 for 0"},
		"its charges despite an error": {func(w http.ResponseWriter, r *http.Request) {
			charge(r, masu.Cent)
			w.WriteHeader(http.StatusInternalServerError)
		}, "1 for 0.01"},
		"what was held after an aborted stream": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "data: 1\n\n")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}, "1 for 0.05"},
	} {
		t.Run(name, func(t *testing.T) {
			guard := newGuard(t)
			func() {
				defer func() { _ = recover() }()
				serve(guard.Limit(c.handler))
			}()
			d, err := guard.Limiter.Usage(t.Context(), masu.Call{User: "u1"})
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprint(d.Limits[0].Used, " for ", masu.Money(d.Limits[1].Used))
			if got != c.want || d.Limits[0].Held+d.Limits[1].Held != 0 {
				t.Errorf("charged %s, want %s: %+v", got, c.want, d.Limits)
			}
		})
	}
}

func TestHandlerSeesItsOutputCap(t *testing.T) {
	guard := newGuard(t)
	guard.Identify = func(*http.Request) (masu.Call, error) {
		return masu.Call{User: "u1", Quote: func(string) (masu.Quote, error) {
			return masu.Quote{Most: 1000, Bound: func(n int64) (masu.Money, int64) { return masu.Money(n), n }}, nil
		}}, nil
	}
	w := serve(guard.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := middleware.Decision(r.Context())
		fmt.Fprint(w, d.OutputCap)
	})))
	if w.Body.String() != "1000" || w.Header().Get("Masu-Remaining") != "9" {
		t.Errorf("got %s with %v", w.Body, w.Header())
	}
	if _, inside := middleware.Decision(t.Context()); inside || middleware.Charge(t.Context(), masu.Spend{}) {
		t.Error("a context from outside the middleware has a decision")
	}
}

func TestUnknownCallersAreNotServed(t *testing.T) {
	guard := newGuard(t)
	for _, failure := range []error{nil, errors.New("secret detail")} {
		guard.Identify = func(*http.Request) (masu.Call, error) { return masu.Call{}, failure }
		var served atomic.Int64
		w := serve(guard.Limit(counting(&served)))
		if served.Load() != 0 || w.Code != http.StatusUnauthorized || strings.Contains(w.Body.String(), "secret") {
			t.Errorf("%d served, status %d: %s", served.Load(), w.Code, w.Body)
		}
	}
}

func TestRepeatedKeyIsNotServedForFree(t *testing.T) {
	guard := newGuard(t)
	guard.Identify = func(*http.Request) (masu.Call, error) { return masu.Call{User: "u1", IdempotencyKey: "k"}, nil }
	var served atomic.Int64
	handler := guard.Limit(counting(&served))
	serve(handler)
	if w := serve(handler); served.Load() != 1 || w.Code != http.StatusConflict {
		t.Errorf("%d served, status %d", served.Load(), w.Code)
	}
}

func TestAuthenticateCountsVisitorsAndRefusesBadTokens(t *testing.T) {
	guard := newGuard(t)
	var err error
	if guard.Identify, err = middleware.Authenticate(middleware.Auth{Anonymous: &middleware.Anonymous{Plan: "free"}}); err != nil {
		t.Fatal(err)
	}
	var served atomic.Int64
	handler := guard.Limit(counting(&served))
	for i := range 11 {
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set("Masu-User", fmt.Sprint(i))
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}
	r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer wrong")
	handler.ServeHTTP(w, r)
	if served.Load() != 10 || w.Code != http.StatusUnauthorized {
		t.Errorf("%d served, and a bad token got %d", served.Load(), w.Code)
	}
}

func TestAuthenticateRefusesWeakKeys(t *testing.T) {
	for _, auth := range []middleware.Auth{
		{AppKeys: []string{"short"}},
		{JWT: &middleware.JWT{Secret: "only-twenty-letters!", Issuer: "issuer", Audience: []string{"app"}}},
	} {
		if _, err := middleware.Authenticate(auth); err == nil || !strings.Contains(err.Error(), "too weak") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnAppKeyMustNameAUser(t *testing.T) {
	const key = "app-key-5d1f08c3b7a94e62"
	guard := newGuard(t)
	var err error
	if guard.Identify, err = middleware.Authenticate(middleware.Auth{AppKeys: []string{key}}); err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]int{"": http.StatusBadRequest, "u1": http.StatusOK} {
		r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+key)
		r.Header.Set("Masu-User", user)
		if guard.Limit(counting(new(atomic.Int64))).ServeHTTP(w, r); w.Code != want {
			t.Errorf("the user %q got %d, want %d", user, w.Code, want)
		}
	}
}
