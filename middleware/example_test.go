package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/middleware"
	"github.com/masu/masu/store/embedded"
)

func Example() {
	store, err := embedded.OpenInMemory()
	if err != nil {
		panic(err)
	}
	defer store.Close()
	limiter, err := masu.New(store, masu.Policy{Plans: map[string]masu.Plan{
		"free": {Limits: []masu.Limit{{Name: "total", Unit: masu.USD, Amount: int64(5 * masu.Cent), Rolling: 24 * time.Hour}}},
	}}, masu.Options{})
	if err != nil {
		panic(err)
	}
	defer limiter.Close()

	guard := middleware.Guard{Limiter: limiter, Identify: func(*http.Request) (masu.Call, error) {
		// Take the user from your session. Cost is the most that the handler can spend.
		return masu.Call{User: "u1", Cost: 3 * masu.Cent}, nil
	}}
	chat := guard.Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		middleware.Charge(r.Context(), masu.Spend{Cost: 2 * masu.Cent})
	}))

	for range 3 {
		w := httptest.NewRecorder()
		chat.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/chat", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 200
	// 429
}

func ExampleAuthenticate() {
	identify, err := middleware.Authenticate(middleware.Auth{
		JWT:       &middleware.JWT{Secret: "9b1f0c7e5a3d48269e7f1b0c4d6a8e25", Issuer: "https://login.example", Audience: []string{"chat"}},
		Anonymous: &middleware.Anonymous{Plan: "guest", TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}},
	})
	if err != nil {
		panic(err)
	}

	// Use it as Guard.Identify. A request with no token is a visitor's.
	call, err := identify(httptest.NewRequest(http.MethodPost, "/chat", nil))
	fmt.Println(call.UserID(), call.Plan, err)
	// Output: (visitor) 192.0.2.1 guest <nil>
}
