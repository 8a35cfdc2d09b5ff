// Package dashboard serves the operators' web pages. They are rendered on the server, and
// everything but the charts works without JavaScript.
package dashboard

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/reply"
)

// Options are what the dashboard works with.
type Options struct {
	Limiter *masu.Limiter
	// Store and Policy are the limiter's.
	Store  masu.Store
	Policy masu.Policy
	Gate   *Gate
	// Language applies unless the browser prefers another.
	Language masu.Language
	// Export answers with the ledger as CSV, or returns why it did not.
	Export func(http.ResponseWriter, *http.Request) error
	// Flush stores what the node has only in memory.
	Flush   func(context.Context)
	Version string
	Logger  *slog.Logger
}

type dashboard struct{ Options }

// visit is one request. Its exported fields are what every page's frame shows.
type visit struct {
	w http.ResponseWriter
	r *http.Request
	// page is the request's address. Forms are sent to the page that they are on.
	page    *url.URL
	session string

	Language masu.Language
	Theme    string
	Version  string
	Now      time.Time
	SignedIn bool
	// FormToken proves that a form came from this session's own pages.
	FormToken string
	// Name is the page's template.
	Name string
	// Notice says what was done, and Problem what could not be.
	Notice, Problem string
	Data            any
}

const (
	maxFormBytes  = 16 << 10
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; " +
		"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// New builds the dashboard's handler.
func New(options Options) http.Handler {
	d := &dashboard{options}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /static/{digest}/{file...}", serveAsset)
	mux.Handle("GET /signin", d.open(d.showSignIn))
	mux.Handle("POST /signin", d.open(d.signIn))
	mux.Handle("POST /signout", d.private(d.signOut))
	mux.Handle("GET /{$}", d.private(d.showOverview))
	mux.Handle("GET /user", d.private(d.showUser))
	mux.Handle("POST /user", d.private(d.changeUser))
	mux.Handle("GET /records", d.private(d.showRecords))
	mux.Handle("POST /records", d.private(d.forgive))
	mux.Handle("GET /export.csv", d.private(d.export))
	mux.Handle("/", d.private(func(v *visit) error { return v.fail(http.StatusNotFound, "There is no such page.") }))
	protected := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		// Addresses hold users' IDs. With no-referrer, browsers would blank the Origin of our own forms too.
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		protected.ServeHTTP(w, r)
	})
}

// open serves a page that needs no sign-in.
func (d *dashboard) open(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		v := &visit{w: w, r: r, page: r.URL, Version: d.Version, Now: d.Limiter.Now()}
		v.choosePreferences(d.Language)
		err := serve(v)
		switch {
		case err == nil:
			return
		case errors.Is(err, masu.ErrInvalid):
			err = v.fail(http.StatusBadRequest, reply.Failed(err, v.Language).Message)
		default:
			if r.Context().Err() == nil {
				d.Logger.ErrorContext(r.Context(), "a dashboard page failed", "error", err)
			}
			err = v.fail(http.StatusServiceUnavailable, "The store did not answer. Please try again in a moment.")
		}
		if err != nil {
			http.Error(w, "the page could not be shown", http.StatusInternalServerError)
		}
	})
}

// private serves a page to operators only, and takes a form only from their own pages.
func (d *dashboard) private(serve func(*visit) error) http.Handler {
	return d.open(func(v *visit) error {
		if err := d.resume(v); err != nil {
			return err
		}
		if !v.SignedIn {
			return v.redirect("/signin?" + url.Values{"next": {localPath(v.page.RequestURI())}}.Encode())
		}
		if v.r.Method == http.MethodPost && !same(v.r.PostFormValue("token"), v.FormToken) {
			return v.fail(http.StatusForbidden, "That form is out of date. Go back, reload the page and try again.")
		}
		return serve(v)
	})
}

func (v *visit) render(status int, name string, data any) error {
	v.Name, v.Data = name, data
	var page bytes.Buffer
	if err := templates[v.Language]().ExecuteTemplate(&page, name+".html", v); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // A browser that has gone cannot be told.
	return nil
}

// show renders a page, with the status of a bad request if a form on it was refused.
func (v *visit) show(name string, data any) error {
	if v.Problem != "" {
		return v.render(http.StatusBadRequest, name, data)
	}
	v.Notice = notices[v.page.Query().Get("done")]
	return v.render(http.StatusOK, name, data)
}

func (v *visit) fail(status int, problem string) error { return v.render(status, "error", problem) }

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// With gives the page's address with one parameter set, or if the value is empty, removed.
func (v *visit) With(name, value string) string {
	query := v.page.Query()
	for _, once := range [...]string{"done", "lang", "theme", "ticket", name} {
		query.Del(once)
	}
	if value != "" {
		query.Set(name, value)
	}
	return (&url.URL{Path: pagePath(v.page.Path), RawQuery: query.Encode()}).String()
}

// Sent gives what was typed into a form that was refused, so that it need not be typed again.
func (v *visit) Sent(field string) string { return v.r.PostFormValue(field) }

// When writes a moment of the recent past or the near future, in the service's zone.
func (v *visit) When(at time.Time) string {
	return locale(v.Language).time("Jan 2, 15:04", at.In(v.Now.Location()))
}

// pagePath keeps links and redirects on the dashboard's own pages.
func pagePath(path string) string {
	if path == "/user" || path == "/records" || path == "/signin" {
		return path
	}
	return "/"
}

func localPath(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "/"
	}
	return (&url.URL{Path: pagePath(parsed.Path), RawQuery: parsed.Query().Encode()}).String()
}

const keepPreferences = 365 * 24 * time.Hour

func (v *visit) choosePreferences(fallback masu.Language) {
	if fallback != masu.Japanese {
		fallback = masu.English
	}
	if v.Language = masu.Language(v.preference("lang", string(masu.English), string(masu.Japanese))); v.Language == "" {
		v.Language = reply.Language(v.r.Header, fallback)
	}
	v.Theme = v.preference("theme", "light", "dark")
}

// preference reads one of two choices from the address, and remembers it, or else from an earlier visit.
func (v *visit) preference(name, one, other string) string {
	if choice := v.page.Query().Get(name); choice == one || choice == other {
		v.setCookie("masu_"+name, choice, keepPreferences)
		return choice
	}
	if cookie, err := v.r.Cookie("masu_" + name); err == nil && (cookie.Value == one || cookie.Value == other) {
		return cookie.Value
	}
	return ""
}

func (v *visit) setCookie(name, value string, lasts time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lasts.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
