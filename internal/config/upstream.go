package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/gateway"
	"github.com/masu/masu/price"
)

var (
	upstreamName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)
	// ownPaths are masu's own, under the public address.
	ownPaths = []string{"v1", "healthz", "readyz", "widget.js", "openapi.json"}
	// makers are whose prices apply to an API when nothing says otherwise.
	makers = map[string]string{"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
)

func upstreams(into *map[string]gateway.Upstream) shape {
	*into = map[string]gateway.Upstream{}
	return mapOf(func(name string) shape {
		var u gateway.Upstream
		return upstream(&u).check(func() error {
			if !upstreamName.MatchString(name) || slices.Contains(ownPaths, name) {
				return fmt.Errorf("the name begins a URL's path; use letters, digits, - and _, and none of %s", strings.Join(ownPaths, ", "))
			}
			if u.Provider == "" {
				u.Provider = defaultProvider(name, u.API)
			}
			(*into)[name] = u
			return u.Check()
		})
	})
}

func defaultProvider(name, api string) string {
	_, hasPrices := price.Builtin().Provider(name)
	if _, hasQuirks := dialect.ServerOf(name); hasPrices || hasQuirks {
		return strings.ToLower(name)
	}
	return makers[api]
}

// providerMistakenFor gives the provider of an upstream that goes by the name, unless some upstream's provider has that very name.
func (c *Config) providerMistakenFor(name string) (provider string) {
	company, _ := price.Builtin().Provider(name)
	for upstreamName, u := range c.Gateway.Upstreams {
		if strings.EqualFold(u.Provider, name) {
			return ""
		}
		if own, _ := price.Builtin().Provider(u.Provider); own == company || strings.EqualFold(upstreamName, name) {
			provider = max(provider, u.Provider)
		}
	}
	return provider
}

func upstream(u *gateway.Upstream) shape {
	return object(
		required("api", word(&u.API, "openai", "anthropic", "gemini"), "The API that it speaks: openai, anthropic or gemini."),
		optional("provider", text(&u.Provider).then(func(node) { u.Provider = strings.ToLower(u.Provider) }), "Whose prices and quirks apply."),
		required("url", webURL(&u.URL), "The provider's address, to which the rest of each path is appended."),
		optional("key", secret(&u.Key, func(text string) error {
			if strings.HasPrefix(text, "Bearer ") {
				return errors.New("give the key alone, without Bearer")
			}
			return headerText(text)
		}), "The provider's key."),
		optional("key_header", headerName(&u.KeyHeader), "The header that carries the key, if not the API's usual one."),
		optional("headers", mapInto(&u.Headers, headerValue), "Headers to add to every call."),
		optional("idle_timeout", duration(&u.IdleTimeout, "1ms", "1d"), "How long the provider may stay silent."),
		optional("on_hang_up", oneOf(&u.CancelOnHangUp, []string{"finish", "cancel"}, false, true),
			"When the caller hangs up: read to the end and charge exactly, or cancel and charge an estimate."),
		optional("send_user", flag(&u.SendUser), "Names the user in cf-aig-metadata."),
		optional("shared_objects", list(&u.SharedObjects, text), "The IDs of files, caches and other stored objects that every end user may use."),
		optional("routes", list(&u.Routes, flatRoute), "Routes that masu cannot meter, let through at a flat price."),
	)
}

func flatRoute(r *gateway.FlatRoute) shape {
	methods := []string{"GET", "POST", "PUT", "PATCH", "DELETE"}
	return object(
		optional("method", word(&r.Method, methods...), "The HTTP method: POST by default."),
		required("path", text(&r.Path), "How the path ends, such as /images/generations."),
		required("usd", money(&r.Cost), "What each call is charged."),
	)
}

func gatewayLimits(s *gateway.Settings) shape {
	return object(
		optional("max_body", size(&s.MaxBodyBytes), "The largest request body, before and after decompression."),
		optional("max_buffered", size(&s.MaxBufferedBytes), "The most that all bodies in memory may add up to."),
		optional("max_open_calls", between(&s.MaxOpenCalls, 1, 10_000_000), "The most calls at once."),
		optional("client_timeout", duration(&s.ClientTimeout, "1ms", "1h"), "How long a caller may stall while sending or reading."),
	).check(func() error {
		if s.MaxBufferedBytes != 0 && s.MaxBufferedBytes < s.MaxBodyBytes {
			return errors.New("max_buffered is less than max_body; raise it")
		}
		return nil
	})
}

func prices(into *map[string]price.Override) shape {
	return mapInto(into, func(o *price.Override) shape {
		return object(append(rates(o),
			optional("context_window", amount(&o.ContextWindow, masu.Tokens), "The most tokens that the model takes."),
			optional("max_output_tokens", amount(&o.MaxOutputTokens, masu.Tokens), "The largest output cap that the model accepts."),
			optional("long_context", present(&o.LongContext, func(long *price.Override) shape {
				return object(append(rates(long), required("above", amount(&long.Above, masu.Tokens), "The input tokens above which these rates apply."))...)
			}), "The rates of long prompts."),
		)...)
	})
}

func rates(o *price.Override) []field {
	rate := func(name string, into **masu.Money, of string) field {
		return optional(name+"_per_mtok", present(into, money), "Dollars per million tokens of "+of+".")
	}
	return []field{
		rate("input", &o.Input, "input"),
		rate("output", &o.Output, "output"),
		rate("cache_read", &o.CacheRead, "input read from the cache"),
		rate("cache_write", &o.CacheWrite, "input written to the cache"),
		rate("cache_write_1h", &o.CacheWrite1h, "input cached for an hour"),
		rate("input_audio", &o.InputAudio, "audio input"),
		rate("output_audio", &o.OutputAudio, "audio output"),
		rate("output_image", &o.OutputImage, "image output"),
		optional("web_search_per_1k", present(&o.WebSearch, money), "Dollars per thousand web searches."),
	}
}

// loadPrices lays the file's prices over the newer of the built-in catalogue and the saved one.
// Only serving needs the saved one to be sound, since an operator may be about to replace it.
func (c *Config) loadPrices(r *reader, serving bool) {
	base := price.Builtin()
	saved, err := price.Load(c.PriceFile)
	_, named := r.lines["price_catalogue"]
	switch {
	case err == nil && saved.Date() >= base.Date():
		base = saved
	case err != nil && serving && (named || !errors.Is(err, fs.ErrNotExist)):
		r.failAt([]string{"price_catalogue"}, fmt.Sprintf("%v; write the file with masu prices update", err))
	}
	if c.Prices, err = base.With(c.overrides); err == nil {
		return
	}
	for _, model := range slices.Sorted(maps.Keys(c.overrides)) {
		if _, err := base.With(map[string]price.Override{model: c.overrides[model]}); err != nil {
			r.failAt([]string{"prices", model}, strings.TrimPrefix(err.Error(), model+": "))
			return
		}
	}
	r.failAt([]string{"prices"}, err.Error()+"; keep one")
}
