package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/masu/masu/internal/dialect/apis"
	"github.com/masu/masu/price"
)

const cloudflareGatewayHost = "gateway.ai.cloudflare.com"

var usualKeyHeaders = map[apis.API]string{apis.OpenAI: "Authorization", apis.Anthropic: "X-Api-Key", apis.Gemini: "X-Goog-Api-Key"}

// credentialHeader matches the extra headers that hold a second key, such as that of a gateway in between.
var credentialHeader = regexp.MustCompile(`(?i)(auth|authorization|key|token|secret)$`)

// upstream is an Upstream that is ready to be called.
type upstream struct {
	Upstream
	name string
	base *url.URL
	api  apis.Upstream
	// header is added to every request, and secrets are what must not come back.
	header  http.Header
	secrets [][]byte
	account *price.Account
}

// Check reports the first fault in an upstream. The error never repeats a key.
func (u Upstream) Check() error {
	_, err := u.prepare("")
	return err
}

func (u Upstream) prepare(name string) (*upstream, error) {
	u.Provider, u.IdleTimeout = cmp.Or(u.Provider, u.API), cmp.Or(u.IdleTimeout, 10*time.Minute)
	api, err := apis.New(u.API, u.Provider)
	if err != nil {
		return nil, err
	}
	base, err := url.Parse(u.URL)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil || base.Fragment != "" {
		return nil, errors.New("url must be like https://api.openai.com, with no user name or password")
	}
	if base.Host, err = httpguts.PunycodeHostPort(base.Host); err != nil {
		return nil, fmt.Errorf("url has a host name that cannot be looked up: %w", err)
	}
	if u.IdleTimeout < 0 {
		return nil, errors.New("the idle timeout is negative")
	}
	for _, route := range u.Routes {
		if err := route.check(); err != nil {
			return nil, err
		}
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/"), ""
	u.SendUser = u.SendUser || base.Hostname() == cloudflareGatewayHost
	up := &upstream{Upstream: u, name: name, api: api, base: base, header: http.Header{}, account: new(price.Account)}

	for name, value := range u.Headers {
		up.header.Set(name, value)
		if credentialHeader.MatchString(name) {
			up.secrets = append(up.secrets, []byte(strings.TrimPrefix(value, "Bearer ")))
		}
	}
	if u.Key != "" {
		keyHeader, value := http.CanonicalHeaderKey(cmp.Or(u.KeyHeader, usualKeyHeaders[api.API])), u.Key
		if keyHeader == "Authorization" || keyHeader == "Cf-Aig-Authorization" {
			value = "Bearer " + u.Key
		}
		up.header.Set(keyHeader, value)
		up.secrets = append(up.secrets, []byte(u.Key))
	}
	for name, values := range up.header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, fmt.Errorf("the header %q has a character that HTTP does not allow in its name or value, such as a line break", name)
		}
	}
	return up, nil
}

// urlOf appends an escaped path and query to the upstream's own.
func (up *upstream) urlOf(path, query string) *url.URL {
	target := *up.base
	if !strings.Contains(path, "%") {
		target.Path += path
	} else if plain, err := url.PathUnescape(path); err == nil {
		target.Path, target.RawPath = target.Path+plain, target.EscapedPath()+path
	}
	if target.RawQuery != "" && query != "" {
		target.RawQuery += "&"
	}
	target.RawQuery += query
	return &target
}
