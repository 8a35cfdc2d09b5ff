// Package middleware puts a masu.Limiter in front of net/http handlers, with the statuses, headers
// and JSON of masu's decision API.
package middleware

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/felixge/httpsnoop"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/reply"
)

// Identify says who makes a request, and what the call may cost. It must take the user from
// something that the server trusts, such as a session or Authenticate. An error is answered with 401.
type Identify func(*http.Request) (masu.Call, error)

// Guard limits the requests of end users. Limiter and Identify are required.
type Guard struct {
	Limiter  *masu.Limiter
	Identify Identify
	// Language is that of refusals, when Accept-Language names neither English nor Japanese.
	Language masu.Language
	// Refuse, if set, answers the limiter's refusals in place of the JSON. The headers are already set.
	Refuse func(w http.ResponseWriter, r *http.Request, status int, d masu.Decision)
	// Logger gets failures of the store. It defaults to slog.Default().
	Logger *slog.Logger
}

// Limit admits a request to next only if the caller's limits have room for it.
//
// The request counts, at what next passes to Charge, or else at what was held. If next charges
// nothing and fails, with an error status or a panic before any output, everything is given back.
func (g Guard) Limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, d, ok := g.ask(w, r, g.Limiter.Reserve)
		switch {
		case !ok:
			return
		case d.Repeated:
			problem := reply.Problem{Code: reply.KeyInUse, Message: "a request with this idempotency key was already admitted"}
			problem.Write(w, g.Limiter.Now())
			return
		}
		shown := d.ForEndUser()
		reply.SetHeaders(w.Header(), &shown, g.Limiter.Now())

		running := &admitted{decision: d, bounded: call.Quote != nil}
		answer, returned := httpsnoop.Metrics{Code: http.StatusOK}, false
		// Deferred, so that a panic or an aborted stream ends the hold too.
		defer func() {
			g.end(r.Context(), running, answer.Code < http.StatusBadRequest && (returned || answer.Written > 0))
		}()
		answer.CaptureMetrics(w, func(w http.ResponseWriter) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), admittedKey{}, running)))
		})
		returned = true
	})
}

// Usage answers with the caller's standing, in the form that the <masu-quota> widget reads.
// It counts nothing, and shows neither dollars nor shared limits.
func (g Guard) Usage() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, d, ok := g.ask(w, r, g.Limiter.Usage); ok {
			reply.Decision(w, r, &d, reply.EndUser, g.Language, g.Limiter.Now())
		}
	})
}

// ask puts the request to the limiter. Unless the call may go ahead, it also answers it.
func (g Guard) ask(
	w http.ResponseWriter, r *http.Request, judge func(context.Context, masu.Call) (masu.Decision, error),
) (call masu.Call, d masu.Decision, ok bool) {
	call, err := g.Identify(r)
	if err != nil || call.UserID() == "" {
		// The text of an app's own error is not for its users.
		problem, isOurs := errors.AsType[*reply.Problem](err)
		if !isOurs {
			problem = reply.SignIn(reply.Language(r.Header, g.Language))
		}
		problem.Write(w, g.Limiter.Now())
		return call, d, false
	}
	d, err = judge(r.Context(), call)
	now := g.Limiter.Now()
	switch {
	case err != nil:
		reply.Error(w, r, err, g.Language, g.logger(), now)
	case d.OK():
		return call, d, true
	case g.Refuse == nil:
		reply.Decision(w, r, &d, reply.EndUser, g.Language, now)
	default:
		shown := d.ForEndUser()
		reply.SetHeaders(w.Header(), &shown, now)
		reply.Refused(shown.Refusal, g.Language).SetHeaders(w.Header(), now)
		g.Refuse(w, r, reply.Status(d.Refusal.Code), shown)
	}
	return call, d, false
}

func (g Guard) end(ctx context.Context, running *admitted, answered bool) {
	var err error
	if spend, charged := running.spend(); charged || answered {
		_, err = g.Limiter.Settle(ctx, running.decision.Hold, spend)
		if errors.Is(err, masu.ErrInvalid) {
			// Charge keeps the amounts valid, so the model's name is at fault. The hold must end all the same.
			spend.Model = ""
			_, err = g.Limiter.Settle(ctx, running.decision.Hold, spend)
		}
	} else {
		_, err = g.Limiter.Release(ctx, running.decision.Hold)
	}
	if err != nil {
		g.logger().ErrorContext(ctx, "a hold could not be ended yet", "error", err)
	}
}

func (g Guard) logger() *slog.Logger { return cmp.Or(g.Logger, slog.Default()) }

type admittedKey struct{}

// admitted is a request that is being served.
type admitted struct {
	decision masu.Decision
	bounded  bool // What was held is an upper bound, and not a price.

	mu      sync.Mutex // guards charges and charged
	charges masu.Spend
	charged bool
}

// spend gives the handler's charges, or without any, what was held.
func (a *admitted) spend() (spend masu.Spend, charged bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.charged {
		return a.charges, true
	}
	held := a.decision.Reserved
	return masu.Spend{Cost: masu.Money(held[masu.USD]), Tokens: held[masu.Tokens], Estimated: a.bounded}, false
}

// Decision gives the decision that admitted a request, with any output cap or fallback model that
// the handler must apply. It reports false outside Guard.Limit.
func Decision(ctx context.Context) (masu.Decision, bool) {
	running, ok := ctx.Value(admittedKey{}).(*admitted)
	if !ok {
		return masu.Decision{}, false
	}
	return running.decision, true
}

// Charge adds to what a request really used. Call it before the handler returns, from any goroutine.
// A negative amount adds nothing. It reports false outside Guard.Limit.
func Charge(ctx context.Context, spend masu.Spend) bool {
	running, ok := ctx.Value(admittedKey{}).(*admitted)
	if !ok {
		return false
	}
	running.mu.Lock()
	defer running.mu.Unlock()
	total := &running.charges
	total.Model = cmp.Or(spend.Model, total.Model)
	total.Cost, total.Tokens = add(total.Cost, spend.Cost), add(total.Tokens, spend.Tokens)
	total.OutputTokens = min(add(total.OutputTokens, spend.OutputTokens), total.Tokens)
	total.Estimated, running.charged = total.Estimated || spend.Estimated, true
	return true
}

// add keeps a total within what the limiter accepts, so that the hold can always be settled.
func add[Amount ~int64](total, more Amount) Amount {
	return total + min(max(more, 0), masu.MaxAmount-total)
}
