// Package gateway relays calls to LLM providers, each between a hold and its settlement.
// The limiter judges, the dialects read and edit; this package only moves the bytes.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/masu/masu/internal/http1"
)

// Gateway is an http.Handler for /NAME/…, where NAME is an upstream's.
type Gateway struct {
	options   Options
	settings  atomic.Pointer[settings]
	providers http1.Client

	open         openCalls
	memory       budget
	gathering    atomic.Int64
	shelf        shelf
	stopWatching context.CancelFunc
}

// settings are Settings that have been checked and completed.
type settings struct {
	Settings
	upstreams map[string]*upstream
}

// New starts a gateway. Shut it down before closing the limiter.
func New(options Options, s Settings) (*Gateway, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	g := &Gateway{options: options}
	if err := g.Reload(s); err != nil {
		return nil, err
	}
	g.open.epoch, g.memory.byUser = time.Now(), map[string]int64{}
	var watching context.Context
	watching, g.stopWatching = context.WithCancel(context.Background())
	go g.watch(watching)
	return g, nil
}

// Reload applies to the calls that begin after it. Faulty settings change nothing.
func (g *Gateway) Reload(s Settings) error {
	if s.MaxBodyBytes < 0 || s.MaxBufferedBytes < 0 || s.MaxOpenCalls < 0 || s.ClientTimeout < 0 {
		return errors.New("the gateway's limits must not be negative")
	}
	s.MaxBodyBytes, s.MaxBufferedBytes = cmp.Or(s.MaxBodyBytes, 32<<20), cmp.Or(s.MaxBufferedBytes, 128<<20)
	s.MaxOpenCalls, s.ClientTimeout = cmp.Or(s.MaxOpenCalls, 10_000), cmp.Or(s.ClientTimeout, 30*time.Second)

	next, previous := &settings{s, map[string]*upstream{}}, cmp.Or(g.settings.Load(), &settings{})
	for name, configured := range s.Upstreams {
		up, err := configured.prepare(name)
		if err != nil {
			return fmt.Errorf("upstream %s: %w", name, err)
		}
		// What replies have shown of an account stays true.
		if old := previous.upstreams[name]; old != nil && old.URL == up.URL && maps.EqualFunc(old.header, up.header, slices.Equal) {
			up.account = old.account
		}
		next.upstreams[name] = up
	}
	g.settings.Store(next)
	return nil
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := g.begin(w, r)
	defer c.end()
	err := c.admit()
	if err == nil && !c.record.Replayed {
		err = c.forward()
	}
	if err != nil {
		c.refuse(err)
	}
}
