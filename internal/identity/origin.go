package identity

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rs/cors"
)

// exposedHeaders are the reply headers that a listed page may read. The * covers the rest, unless cookies are sent.
var exposedHeaders = []string{
	"Masu-Remaining", "Masu-Output-Cap", "Masu-Refusal", "Masu-Model", "Masu-Request-Id", "Masu-Replayed",
	"RateLimit", "RateLimit-Policy", "Retry-After", "X-Should-Retry", "Date", "*",
}

const preflightSeconds = 7200

// CORS lets pages of the listed origins call next and read its answers. With none listed, it changes nothing.
func (a *Authenticator) CORS(next http.Handler) http.Handler {
	if len(a.options.Origins) == 0 {
		return next
	}
	return cors.New(cors.Options{
		AllowOriginFunc: a.listed,
		AllowedMethods:  []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AllowedHeaders:  []string{"*"}, // Each SDK sends headers of its own.
		ExposedHeaders:  exposedHeaders,
		// A proxy that adds the token knows the user by a cookie.
		AllowCredentials: a.tokens != nil && a.tokens.Header != "",
		MaxAge:           preflightSeconds,
	}).Handler(next)
}

func (a *Authenticator) listed(origin string) bool {
	return origin != "" && slices.ContainsFunc(a.options.Origins, func(pattern string) bool {
		prefix, suffix, wild := strings.Cut(pattern, "*")
		if !wild {
			return origin == pattern
		}
		rest, ok := strings.CutPrefix(origin, prefix)
		return ok && strings.HasSuffix(rest, suffix)
	})
}

// fromOwnPage reports whether a request is from a listed page, from masu's own origin, or from no page at all.
// CORS would only hide the answer: a form, or a simple fetch, is sent without asking.
func (a *Authenticator) fromOwnPage(r *http.Request) bool {
	origin := first(r.Header, "Origin")
	switch first(r.Header, "Sec-Fetch-Site") {
	case "same-origin", "none":
		return true
	case "": // It is no browser, or one that is calling plain HTTP.
		if _, host, _ := strings.Cut(origin, "://"); origin == "" || host == r.Host {
			return true
		}
	}
	return a.listed(origin)
}
