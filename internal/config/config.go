// Package config turns the configuration file into validated values.
package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/alerts"
	"github.com/masu/masu/internal/gateway"
	"github.com/masu/masu/internal/identity"
	"github.com/masu/masu/internal/members"
	"github.com/masu/masu/internal/pgdial"
	"github.com/masu/masu/internal/telemetry"
	"github.com/masu/masu/price"
	"github.com/masu/masu/store/redis"
)

// Config is a whole, valid configuration. A zero field leaves the default to the part that uses it.
type Config struct {
	Public Listener
	// Admin is nil if there is no admin listener.
	Admin *Admin
	Store Store

	Policy   masu.Policy
	Language masu.Language
	Identity identity.Options
	// Members is nil if there is no member query.
	Members *members.Options
	// Gateway lacks its Identity.
	Gateway gateway.Settings
	Prices  *price.Catalogue
	// PriceFile is where a newer catalogue than the built-in one is kept.
	PriceFile string

	Alerts  alerts.Settings
	Tracing telemetry.Tracing
	Log     Log

	Retention, Lease, DrainTimeout time.Duration

	overrides map[string]price.Override
}

// Listener is an address to serve on, with TLS if it has a Certificate.
type Listener struct {
	Address     string
	Certificate *tls.Certificate
}

// Admin is the listener for operators.
type Admin struct {
	Listener
	Key string
}

// Store says where the counters are. Exactly one field is set.
type Store struct{ Folder, Redis, Postgres string }

// Log says what to log, and how.
type Log struct {
	Level slog.Level
	JSON  bool
}

// The addresses of a file that names none.
const (
	defaultListen      = "127.0.0.1:8787"
	defaultAdminListen = "127.0.0.1:8788"
)

// Load reads a file. Its error lists the faults, each with its line, and shows no secret.
func Load(path string) (*Config, error) { return load(path, nil) }

// LoadForOperator is Load without the parts that only serving needs, so that their secrets need not be at hand.
func LoadForOperator(path string) (*Config, error) {
	return load(path, []string{"tls", "auth", "cors", "upstreams", "alerts", "tracing"})
}

// Parse is Load for a file's contents. Relative paths in it start at the working folder.
func Parse(name string, data []byte) (*Config, error) {
	return parse(&reader{name: name, folder: ".", lookupEnv: os.LookupEnv}, data, nil)
}

func load(path string, unread []string) (*Config, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	data, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return parse(&reader{name: path, folder: folder, lookupEnv: os.LookupEnv}, data, unread)
}

func parse(r *reader, data []byte, unread []string) (*Config, error) {
	root, problem := parseYAML(data)
	if problem != nil {
		r.faults = append(r.faults, *problem)
		return nil, r.err()
	}
	c := &Config{
		Public:       Listener{Address: defaultListen},
		Store:        Store{Folder: r.resolve("masu-data")},
		Policy:       masu.Policy{Zone: time.UTC},
		Language:     masu.English,
		PriceFile:    r.resolve("masu-prices.json"),
		DrainTimeout: time.Minute,
	}
	fields := c.fields()
	for i, f := range fields {
		if slices.Contains(unread, f.name) {
			fields[i].shape.read = func(node) {}
		}
	}
	r.lines = map[string]int{}
	object(fields...).then(func(node) {
		c.checkPolicy(r)
		c.checkAccess(r)
		c.checkListeners(r)
		c.completeMembers(r)
		c.loadPrices(r, unread == nil)
	}).read(node{root, r, nil, root.Line})
	if err := r.err(); err != nil {
		return nil, err
	}
	c.Identity.Zone, c.Alerts.Zone = c.Policy.Zone, c.Policy.Zone
	c.Identity.Language, c.Alerts.Language, c.Gateway.Language = c.Language, c.Language, c.Language
	c.Gateway.Prices = c.Prices
	return c, nil
}

// fields are the keys of the top level.
func (c *Config) fields() []field {
	return []field{
		optional("listen", address(&c.Public.Address), "The address of the gateway and the decision API."),
		optional("tls", certificate(&c.Public.Certificate), "Serves HTTPS on that address."),
		optional("admin", present(&c.Admin, admin), "The listener for the dashboard, metrics and operator commands."),
		optional("store", store(&c.Store), "A folder, a redis:// URL or a postgres:// URL."),
		optional("timezone", zone(&c.Policy.Zone), "The IANA time zone in which days and months begin."),
		optional("language", word(&c.Language, masu.English, masu.Japanese), "The language of refusals, unless Accept-Language names the other."),
		required("auth", auth(&c.Identity), "Who may call: app_keys, jwt or anonymous."),
		optional("cors", object(
			required("origins", list(&c.Identity.Origins, origin), "The sites whose pages may call."),
		), "Lets pages on other sites call masu."),
		optional("members", present(&c.Members, memberQuery), "Reads each user's plan from your PostgreSQL table."),
		optional("upstreams", upstreams(&c.Gateway.Upstreams), "The providers, each served under /NAME/."),
		optional("gateway", gatewayLimits(&c.Gateway), "Bounds on what callers may send."),
		optional("default_plan", text(&c.Policy.DefaultPlan), "The plan of a user for whom nothing names one."),
		required("plans", mapInto(&c.Policy.Plans, plan), "The plans, by name."),
		optional("limits", limits(&c.Policy.Limits), "Limits that apply on every plan."),
		optional("prices", prices(&c.overrides), "Prices, by model, that add to or override the catalogue."),
		optional("price_catalogue", file(&c.PriceFile), "The catalogue file that masu prices update writes."),
		optional("alerts", alerting(&c.Alerts), "Webhooks for users and budgets that near a limit."),
		optional("tracing", tracing(&c.Tracing), "Sends OpenTelemetry traces."),
		optional("log", object(
			optional("level", oneOf(&c.Log.Level, []string{"debug", "info", "warn", "error"}, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError),
				"The least level that is logged. debug adds a line for each call."),
			optional("format", oneOf(&c.Log.JSON, []string{"text", "json"}, false, true), "The form of each line."),
		), "What goes to standard error."),
		optional("retention", duration(&c.Retention, "1d", "36500d"), "How long usage records and the audit log are kept."),
		optional("lease", duration(&c.Lease, "1s", "1h"), "How long the holds of a crashed process stay open."),
		optional("drain_timeout", duration(&c.DrainTimeout, "0s", "1d"), "How long a shutdown waits for running calls."),
	}
}

func admin(a *Admin) shape {
	a.Address = defaultAdminListen
	return object(
		optional("listen", address(&a.Address), "The address of the admin listener."),
		required("key", ownKey(&a.Key), "The key that operators sign in with."),
		optional("tls", certificate(&a.Certificate), "Serves HTTPS on that address."),
	)
}

func certificate(into **tls.Certificate) shape {
	var cert, key string
	return object(
		required("cert", file(&cert), "The PEM file of the certificate chain."),
		required("key", file(&key), "The PEM file of the private key."),
	).check(func() error {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if missing, ok := errors.AsType[*os.PathError](err); ok {
			which := "key" // Its value might be the key itself, so the path is not shown.
			if missing.Path == cert {
				which = "cert"
			}
			return fmt.Errorf("the file that %s names cannot be read (%w); give its path, from this file's folder", which, missing.Err)
		} else if err != nil {
			return fmt.Errorf("cert and key must be the PEM files of a certificate and its own key (%w)", err)
		}
		*into = &pair
		return nil
	})
}

func (c *Config) checkListeners(r *reader) {
	if c.Admin != nil && c.Admin.Address == c.Public.Address && !strings.HasSuffix(c.Public.Address, ":0") {
		r.failAt([]string{"admin", "listen"}, "this is also the public address; give the admin listener another port")
	}
}

var (
	redisURL    = regexp.MustCompile(`(?i)^(redis|valkey)s?://`)
	postgresURL = regexp.MustCompile(`(?i)^postgres(ql)?://`)
	// notAFolder matches a mistyped URL, which must not quietly start an empty store.
	notAFolder = regexp.MustCompile(`(?i)://|＃|^[\w.+-]{2,}:|^(redis|valkey|postgres|postgresql|memory)$|^(redis|valkey|postgres\w*)//|\b(host|dbname)=`)
)

func store(into *Store) shape {
	var location string
	return secret(&location, func(text string) error {
		switch {
		case redisURL.MatchString(text):
			*into = Store{Redis: text}
			return redis.CheckURL(text)
		case postgresURL.MatchString(text):
			*into = Store{Postgres: text}
			return checkPostgres(text)
		case text == "" || notAFolder.MatchString(text):
			return errors.New("write a folder such as ./masu-data, or a URL that begins with redis://, rediss:// or postgres://")
		}
		return nil
	}).then(func(n node) {
		if into.Folder != "" {
			into.Folder = n.reader.resolve(location)
		}
	})
}

func checkPostgres(url string) error {
	_, _, err := pgdial.Config(url)
	return err
}

func memberQuery(m *members.Options) shape {
	return object(
		optional("url", secret(&m.URL, checkPostgres), "The database. The default is the store, if that is PostgreSQL."),
		required("query", text(&m.Query), "A SELECT of plan, and perhaps timezone and billing_anchor, for the user $1."),
		optional("cache", duration(&m.Cache, "1ms", "1h"), "How long an answer is reused."),
	)
}

func (c *Config) completeMembers(r *reader) {
	if c.Members == nil {
		return
	}
	c.Members.URL, c.Members.Zone = cmp.Or(c.Members.URL, c.Store.Postgres), c.Policy.Zone
	if c.Members.URL == "" {
		r.failAt([]string{"members"}, "url is missing; add it, since the store is not PostgreSQL")
	}
}

func alerting(s *alerts.Settings) shape {
	webhook := func(w *alerts.Webhook) shape {
		return object(
			required("url", webURL(&w.URL), "Where alerts are posted."),
			optional("secret", headerValue(&w.Secret), "Signs each delivery: whsec_ and some base64. Slack needs none."),
			optional("format", word(&w.Format, "standard", "slack"), "Standard Webhooks, or a Slack message."),
		).check(func() error { return w.Validate() })
	}
	return object(
		optional("thresholds", list(&s.Thresholds, func(percent *int) shape { return between(percent, 1, 100) }), "The percentages of a limit that raise an alert."),
		optional("webhooks", list(&s.Webhooks, webhook), "Where alerts go."),
	).check(func() error { return s.Validate() })
}

func tracing(t *telemetry.Tracing) shape {
	return object(
		required("endpoint", webURL(&t.Endpoint), "A collector's OTLP/HTTP address."),
		optional("headers", mapInto(&t.Headers, headerValue), "Headers for the collector."),
		optional("sample", scalar(&t.Sample, aNumber, func(text string) (float64, error) {
			share, err := strconv.ParseFloat(text, 64)
			if err == nil && share > 0 && share <= 1 {
				return share, nil
			}
			return 0, errors.New("is not a share above 0 and at most 1, such as 0.1")
		}), "The share of requests to trace."),
	)
}
