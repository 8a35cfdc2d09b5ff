// Package server puts masu's parts together, and serves them.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin"
	"github.com/masu/masu/internal/alerts"
	"github.com/masu/masu/internal/api"
	"github.com/masu/masu/internal/backup"
	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/internal/gateway"
	"github.com/masu/masu/internal/identity"
	"github.com/masu/masu/internal/telemetry"
)

// Options are what a Server needs besides its configuration.
type Options struct {
	Version string
	// Logger is required. One from NewLogger adds request IDs.
	Logger *slog.Logger
}

// Server is one running masu.
type Server struct {
	options Options
	// initial is the configuration that the parts which cannot be reloaded still follow.
	initial *config.Config
	store   masu.Store
	limiter *masu.Limiter
	gateway *gateway.Gateway
	alerts  *alerts.Watcher
	metrics *telemetry.Metrics
	tracer  *telemetry.Tracer
	started closers

	reloading sync.Mutex
	current   atomic.Pointer[generation]
}

// generation is what a reload replaces. A request keeps the one that it began with.
type generation struct {
	config        *config.Config
	identity      *identity.Authenticator
	public, admin http.Handler
}

const flushTimeout = 5 * time.Second

// New starts everything but the listeners, on a store that the caller closes after the Server.
func New(ctx context.Context, cfg *config.Config, store masu.Store, options Options) (*Server, error) {
	s := &Server{options: options, initial: cfg, metrics: telemetry.NewMetrics(options.Version)}
	if err := s.start(ctx, cfg, store); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, cfg *config.Config, store masu.Store) (err error) {
	logger := s.options.Logger
	if err := backup.CheckWhole(ctx, store); err != nil {
		return err
	}
	if s.tracer, err = telemetry.NewTracer(ctx, cfg.Tracing, s.options.Version); err != nil {
		return err
	}
	s.started.add(s.flushTraces)
	s.store = s.tracer.Store(s.metrics.Store(store))
	if s.alerts, err = alerts.New(s.store, cfg.Alerts, alerts.Options{Retention: cfg.Retention, Logger: logger, Delivered: s.metrics.Webhook}); err != nil {
		return err
	}
	s.started.add(s.alerts.Close)
	if s.limiter, err = startLimiter(ctx, cfg, s.store, masu.Options{Observe: s.observeDecision, Logger: logger}, &s.started); err != nil {
		return err
	}
	auth, err := s.authenticator(cfg)
	if err != nil {
		return err
	}
	options := gateway.Options{Limiter: s.limiter, Store: s.store, Logger: logger, Observe: s.observeCall}
	if s.gateway, err = gateway.New(options, gatewaySettings(cfg, auth)); err != nil {
		return err
	}
	s.started.add(s.cutCalls)
	s.publish(cfg, auth)
	return nil
}

// cutCalls settles whatever is still running, while there is a limiter to settle with.
func (s *Server) cutCalls() error {
	noTime, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.gateway.Shutdown(noTime) // It fails only for having had to cut a call.
	return nil
}

// flushTraces does not fail a shutdown for want of a collector.
func (s *Server) flushTraces() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := s.tracer.Close(ctx); err != nil {
		s.options.Logger.Warn("the last traces were not sent", "error", err)
	}
	return nil
}

// authenticator keeps the one in use, with its keys and verified tokens, if its settings are the same.
func (s *Server) authenticator(cfg *config.Config) (*identity.Authenticator, error) {
	if old := s.current.Load(); old != nil && reflect.DeepEqual(old.config.Identity, cfg.Identity) {
		return old.identity, nil
	}
	options := cfg.Identity
	options.Logger = s.options.Logger
	auth, err := identity.New(options)
	if err == nil {
		// The issuer must not delay the start. A failure is logged, and fails /readyz.
		go func() { _ = auth.Ready(context.Background()) }()
	}
	return auth, err
}

func gatewaySettings(cfg *config.Config, auth *identity.Authenticator) gateway.Settings {
	settings := cfg.Gateway
	settings.Identity, settings.AppOnly = auth, cfg.Identity.JWT == nil && cfg.Identity.Anonymous == nil
	return settings
}

func (s *Server) publish(cfg *config.Config, auth *identity.Authenticator) {
	decisions := api.New(api.Options{Limiter: s.limiter, Identity: auth, Prices: cfg.Prices, Language: cfg.Language, Logger: s.options.Logger})
	next := &generation{config: cfg, identity: auth, public: auth.CORS(s.routes(decisions, auth)), admin: http.NotFoundHandler()}
	if cfg.Admin != nil {
		next.admin = admin.New(admin.Options{
			Limiter: s.limiter, Store: s.store, Policy: cfg.Policy, Key: cfg.Admin.Key, Language: cfg.Language,
			Flush: s.alerts.Flush, Metrics: s.metrics.Handler(), Version: s.options.Version, Logger: s.options.Logger,
		})
	}
	s.current.Store(next)
}

// Reload puts a new configuration in force without dropping a call. It returns the keys
// that have changed but take effect only at the next start.
func (s *Server) Reload(cfg *config.Config) (needRestart []string, err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	auth, err := s.authenticator(cfg)
	if err != nil {
		return nil, err
	}
	// The gateway goes first: the other two were validated with the file.
	if err := s.gateway.Reload(gatewaySettings(cfg, auth)); err != nil {
		return nil, err
	}
	if err := errors.Join(s.limiter.SetPolicy(cfg.Policy), s.alerts.Configure(cfg.Alerts)); err != nil {
		return nil, err
	}
	s.publish(cfg, auth)
	return fixedChanges(s.initial, cfg), nil
}

func fixedChanges(before, after *config.Config) (keys []string) {
	for _, fixed := range []struct {
		key string
		of  func(*config.Config) any
	}{
		{"listen", func(c *config.Config) any { return c.Public.Address }},
		{"tls", func(c *config.Config) any { return c.Public.Certificate != nil }},
		{"admin.listen", func(c *config.Config) any { return adminListener(c).Address }},
		{"admin.tls", func(c *config.Config) any { return adminListener(c).Certificate != nil }},
		{"store", func(c *config.Config) any { return c.Store }},
		{"members", func(c *config.Config) any { return c.Members }},
		{"tracing", func(c *config.Config) any { return c.Tracing }},
		{"log", func(c *config.Config) any { return c.Log }},
		{"retention", func(c *config.Config) any { return c.Retention }},
		{"lease", func(c *config.Config) any { return c.Lease }},
	} {
		if !reflect.DeepEqual(fixed.of(before), fixed.of(after)) {
			keys = append(keys, fixed.key)
		}
	}
	return keys
}

// Close stops what New started. Listeners are shut down first.
func (s *Server) Close() error { return s.started.close() }
