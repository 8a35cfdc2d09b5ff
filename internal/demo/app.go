package demo

import (
	"embed"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin"
	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/internal/reply"
	"github.com/masu/masu/internal/server"
)

//go:embed page
var files embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'none'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// app plays the part of the application: it serves the page and signs its users in.
type app struct {
	masu      *server.Server
	config    *config.Config
	url       string
	dashboard *net.TCPAddr
	model     model
	bursts    atomic.Int64
}

func (a *app) routes() http.Handler {
	page := template.Must(template.ParseFS(files, "page/index.html"))
	mux := http.NewServeMux()
	mux.Handle("/", a.masu.Public())
	mux.Handle("GET /static/", a.masu.Admin()) // The page shares the dashboard's style sheets and icon.
	mux.Handle("GET /page/", http.FileServerFS(files))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		_ = page.Execute(w, lookOf(r)) // A browser that has gone cannot be told.
	})
	mux.HandleFunc("GET /dashboard", a.openDashboard)
	mux.HandleFunc("POST /demo/token", a.signIn)
	mux.HandleFunc("POST /demo/burst", a.burst)
	return http.NewCrossOriginProtection().Handler(mux)
}

// look is the page's language and theme. No theme follows the browser's.
type look struct {
	Language masu.Language
	Theme    string
}

func lookOf(r *http.Request) look {
	l := look{Language: masu.Language(r.FormValue("lang"))}
	if l.Language != masu.English && l.Language != masu.Japanese {
		l.Language = reply.Language(r.Header, masu.English)
	}
	if theme := r.FormValue("theme"); theme == "light" || theme == "dark" {
		l.Theme = theme
	}
	return l
}

// T picks the page's language from a pair of texts.
func (l look) T(english, japanese string) string {
	if l.Language == masu.Japanese {
		return japanese
	}
	return english
}

func (a *app) openDashboard(w http.ResponseWriter, r *http.Request) {
	address := a.dashboard.String()
	if a.dashboard.IP.IsUnspecified() {
		address = net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), strconv.Itoa(a.dashboard.Port))
	}
	look := lookOf(r)
	link := admin.SignInLink(a.config.Admin.Key, time.Now()) + "&lang=" + string(look.Language) + "&theme=" + look.Theme
	http.Redirect(w, r, "http://"+address+link, http.StatusSeeOther)
}

// signIn gives a token for any user and plan. masu judges whether they are valid.
func (a *app) signIn(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write([]byte(a.token(r.FormValue("user"), r.FormValue("plan"), r.FormValue("timezone"))))
}

func (a *app) token(user, plan, zone string) string {
	trusted := a.config.Identity.JWT
	claims := jwt.MapClaims{"iss": trusted.Issuer, "aud": trusted.Audience, "exp": time.Now().Add(time.Hour).Unix(), "sub": user, "plan": plan}
	if _, err := masu.LoadZone(zone); err == nil {
		claims["timezone"] = zone
	}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(trusted.Secret)) // HMAC takes any key.
	return token
}
