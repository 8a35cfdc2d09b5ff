// Package admin serves the admin listener: the operators' API, the dashboard, metrics and profiles.
package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/dashboard"
	"github.com/masu/masu/internal/reply"
)

// Options are what the admin listener works with.
type Options struct {
	Limiter *masu.Limiter
	// Store and Policy are the limiter's.
	Store  masu.Store
	Policy masu.Policy
	// Key admits operators. With none, nobody is admitted.
	Key string
	// Language is the dashboard's, unless the browser prefers another.
	Language masu.Language
	// Flush, if set, is called before the overview and a backup are read, to store what the node has only in memory.
	Flush func(context.Context) error
	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
	Version string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

type api struct {
	Options
	gate *dashboard.Gate
}

// handler answers a request, or returns why it did not.
type handler func(http.ResponseWriter, *http.Request) error

// methods are the handlers of one path.
type methods map[string]handler

// New builds the listener's handler. A reload can replace it: only its count of wrong keys is lost.
func New(options Options) http.Handler {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	a := &api{options, dashboard.NewGate(dashboard.Key(options.Key), options.Logger)}

	mux := http.NewServeMux()
	mux.Handle("/v1/users/", a.guard(a.routeUser))
	mux.Handle("/v1/holds/expired", a.guard(methods{http.MethodGet: a.expiredHolds}.serve))
	mux.Handle("/v1/holds/forgive", a.guard(methods{http.MethodPost: a.forgive}.serve))
	mux.Handle("/v1/audit", a.guard(methods{http.MethodGet: a.auditLog}.serve))
	mux.Handle("/v1/export.csv", a.guard(methods{http.MethodGet: a.export}.serve))
	mux.Handle("/v1/backup", a.guard(methods{http.MethodGet: a.backup}.serve))
	mux.Handle("/v1/", a.guard(unknownRoute))
	if options.Metrics != nil {
		mux.Handle("/metrics", a.guard(plain(options.Metrics.ServeHTTP)))
	}
	for name, profile := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace} {
		mux.Handle("/debug/pprof/"+name, a.guard(plain(profile)))
	}
	mux.Handle("/", dashboard.New(dashboard.Options{
		Limiter: a.Limiter, Store: a.Store, Policy: a.Policy, Gate: a.gate,
		Language: a.Language, Export: a.export, Flush: a.flush, Version: a.Version, Logger: a.Logger,
	}))
	return mux
}

// SignInLink gives a path that opens the dashboard already signed in, for the next five minutes.
func SignInLink(key string, now time.Time) string { return dashboard.Key(key).SignInLink(now) }

// guard takes only the key, and never the dashboard's cookie, so no other site can make a browser call the API.
func (a *api) guard(next handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		err := a.authenticate(r)
		if err == nil {
			err = next(w, r)
		}
		if err == nil {
			return
		}
		problem := reply.Failed(err, masu.English)
		if problem.Code == reply.StoreUnavailable {
			a.Logger.ErrorContext(r.Context(), "an admin request failed", "error", err)
			problem.Message = "the store did not answer; masu's log has the cause"
		}
		problem.Write(w, a.Limiter.Now())
	})
}

func (a *api) authenticate(r *http.Request) error {
	now := a.Limiter.Now()
	switch a.gate.CheckBearer(r, now) {
	case dashboard.Admitted:
		return nil
	case dashboard.LockedOut:
		return &reply.Problem{
			Code: masu.LimitReached, Message: "too many wrong admin keys came from this address; try again in a minute",
			ResetsAt: now.Add(dashboard.GuessWindow),
		}
	default:
		return &reply.Problem{Code: reply.Unauthenticated, Message: "send the admin key as Authorization: Bearer KEY"}
	}
}

// flush lets a read go on without the latest counts, since a store that cannot be written may still be read.
func (a *api) flush(ctx context.Context) {
	if a.Flush == nil {
		return
	}
	if err := a.Flush(ctx); err != nil && !errors.Is(err, context.Canceled) {
		a.Logger.WarnContext(ctx, "the latest refusals and alerts could not be stored yet", "error", err)
	}
}

func (m methods) serve(w http.ResponseWriter, r *http.Request) error {
	if next := m[r.Method]; next != nil {
		return next(w, r)
	}
	allowed := strings.Join(sortedKeys(m), ", ")
	w.Header().Set("Allow", allowed)
	return &reply.Problem{Code: reply.MethodNotAllowed, Message: "this path takes " + allowed}
}

func plain(next http.HandlerFunc) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		next(w, r)
		return nil
	}
}

func unknownRoute(http.ResponseWriter, *http.Request) error {
	return &reply.Problem{Code: reply.UnknownRoute, Message: "the admin API has no such path; a slash in a user's ID is written %2F"}
}

func send(w http.ResponseWriter, body any) error {
	text, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // A caller who has gone cannot be told.
	return nil
}
