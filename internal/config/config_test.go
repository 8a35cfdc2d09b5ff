package config

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/alerts"
	"github.com/masu/masu/internal/gateway"
	"github.com/masu/masu/internal/identity"
	"github.com/masu/masu/internal/members"
	"github.com/masu/masu/internal/telemetry"
)

// hush is in every secret of these tests, and must be in no error.
const hush = "Zq7hush"

func testEnv(name string) (string, bool) {
	switch name {
	case "UNSET":
		return "", false
	case "EMPTY":
		return "", true
	case "TEN":
		return "10\n", true
	case "DATABASE_URL":
		return "postgres://masu:" + hush + "@db/app", true
	case "SLACK_WEBHOOK_URL":
		return "https://chat.example/" + hush, true
	case "WEBHOOK_SECRET":
		return "whsec_" + hush + strings.Repeat("A", 25), true
	}
	return name + "-" + hush + "-0123456789abcdef", true
}

func read(text string) (*Config, error) {
	return parse(&reader{name: "masu.yaml", folder: "/srv", lookupEnv: testEnv}, []byte(text), nil)
}

func mustRead(t *testing.T, text string) *Config {
	t.Helper()
	c, err := read(text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var full = string(must(os.ReadFile("testdata/full.yaml")))

// completed adds, at the end, the required keys that a part of a file lacks.
func completed(part string) string {
	for _, line := range []string{`auth: {app_keys: ["${KEY}"]}`, "plans: {free: {}}"} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+part, "\n"+key) {
			part += "\n" + line
		}
	}
	return part
}

func TestEveryKeyIsRead(t *testing.T) {
	c, tokyo := mustRead(t, full), must(masu.LoadZone("Asia/Tokyo"))
	env := func(name string) string { value, _ := testEnv(name); return value }
	for _, pair := range [][2]any{
		{c.Public, Listener{Address: "127.0.0.1:9000"}},
		{c.Admin, &Admin{Listener{Address: "127.0.0.1:9001"}, env("MASU_ADMIN_KEY")}},
		{c.Store, Store{Folder: filepath.FromSlash("/srv/data")}},
		{c.Identity, identity.Options{
			AppKeys: []string{env("MASU_APP_KEY")},
			JWT: &identity.JWT{
				JWKSURL: "https://issuer.example/jwks.json", Issuer: "https://issuer.example/", Audience: []string{"masu"}, Header: "Cf-Access-Jwt-Assertion",
				UserClaim: "email", PlanClaim: "app.plan", ZoneClaim: "zoneinfo", AnchorClaim: "app.since", MetadataClaims: map[string]string{"team": "app.team"},
			},
			Anonymous: &identity.Anonymous{Plan: "guest", Header: "X-Real-IP", TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")}},
			Origins:   []string{"https://app.example", "https://*.preview.example"}, Zone: tokyo, Language: masu.Japanese,
		}},
		{c.Members, &members.Options{URL: env("DATABASE_URL"), Query: "select plan from users where id = $1", Cache: 2 * time.Second, Zone: tokyo}},
		{c.Gateway, gateway.Settings{
			Prices: c.Prices, Language: masu.Japanese, MaxBodyBytes: 8 << 20, MaxBufferedBytes: 64e6, MaxOpenCalls: 500, ClientTimeout: 10 * time.Second,
			Upstreams: map[string]gateway.Upstream{
				"claude": {API: "anthropic", Provider: "anthropic", URL: "https://api.anthropic.com", Key: env("ANTHROPIC_API_KEY")},
				"groq":   {API: "openai", Provider: "groq", URL: "https://api.groq.com/openai"},
				"work": {
					API: "openai", Provider: "azure", URL: "https://work.openai.azure.com/openai", Key: env("AZURE_KEY"), KeyHeader: "api-key",
					Headers: map[string]string{"X-Team": "red"}, IdleTimeout: 5 * time.Minute, CancelOnHangUp: true, SendUser: true, SharedObjects: []string{"file-1"},
					Routes: []gateway.FlatRoute{{Method: "POST", Path: "/images/generations", Cost: 25 * masu.Cent}},
				},
			},
		}},
		{c.Policy, masu.Policy{
			Zone: tokyo, DefaultPlan: "free",
			Plans: map[string]masu.Plan{"guest": {}, "free": {
				Limits: []masu.Limit{
					{Name: "monthly", Unit: masu.USD, Amount: 1_250_000_000, Per: masu.PerMonth},
					{Name: "daily", Unit: masu.Requests, Amount: 1000, Per: masu.PerDay, CountAccepted: true},
					{Name: "at_once", Unit: masu.Concurrent, Amount: 2},
				},
				Models: []string{"gpt-5*"}, Fallbacks: []masu.Fallback{{From: "gpt-5", To: "gpt-5-mini"}, {From: "*", To: "gpt-5-nano"}},
				HostedToolsHold: 50 * masu.Cent, RefuseShortening: true, UpgradeURL: "https://app.example/pricing",
				Messages: map[masu.Language]string{masu.Japanese: "上限です。　{resets_at}まで", masu.English: "Used up."},
			}},
			Limits: []masu.Limit{
				{Name: "everyone", Unit: masu.USD, Amount: 5000e9, Per: masu.PerMonth, By: []string{}},
				{Name: "teams", Unit: masu.USD, Amount: 50e9, Per: masu.PerWeek, By: []string{"team"}, Shadow: true},
				{Name: "large", Unit: masu.Tokens, Amount: 2e6, Rolling: 7 * day, When: map[string][]string{"model": {"gpt-5*"}, "tier": {"100", "200"}}},
			},
		}},
		{c.Prices.Lookup("", "my-model").MaxOutputTokens, int64(64000)},
		{c.Alerts, alerts.Settings{Thresholds: []int{50, 100}, Zone: tokyo, Language: masu.Japanese, Webhooks: []alerts.Webhook{
			{URL: "https://app.example/hook", Secret: env("WEBHOOK_SECRET")}, {URL: "https://chat.example/hook", Format: "slack"},
		}}},
		{c.Tracing, telemetry.Tracing{Endpoint: "http://collector:4318", Headers: map[string]string{"X-Tenant": "red"}, Sample: 0.1}},
		{c.Log, Log{Level: slog.LevelWarn, JSON: true}},
		{[]time.Duration{c.Retention, c.Lease, c.DrainTimeout}, []time.Duration{400 * day, 10 * time.Second, 5 * time.Minute}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("\n got %+v\nwant %+v", pair[0], pair[1])
		}
	}
}

func TestDefaultsAreSafe(t *testing.T) {
	c := mustRead(t, completed(""))
	if c.Public.Address != "127.0.0.1:8787" || c.Admin != nil || c.Identity.Anonymous != nil || c.Identity.Origins != nil || c.Policy.Zone != time.UTC {
		t.Errorf("got %+v", c)
	}
}

func TestFileAsPeopleTypeItMeansTheSame(t *testing.T) {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(full) }
	indent := func(with string) string {
		return regexp.MustCompile(`(?m)^(  )+`).ReplaceAllStringFunc(full, func(s string) string { return strings.Repeat(with, len(s)/2) })
	}
	want := mustRead(t, full)
	for name, text := range map[string]string{
		"BOM and CRLF":           "\uFEFF" + swap("\n", "\r\n"),
		"CR":                     swap("\n", "\r"),
		"UTF-16":                 must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full)),
		"document marks":         "---\n" + full + "---\n",
		"letter case":            swap("per: day", "Per: Day", "language: ja", "LANGUAGE: JA", "Asia/Tokyo", "asia/tokyo", "{model:", "{Model:", "POST", "post"),
		"hyphens":                swap("default_plan", "default-plan", "app_keys", "app-keys"),
		"dollar signs":           swap("usd: 1.25", `usd: "$1.25"`, "usd: 50,", "usd: $50.00,", "usd: 0.25", "usd: .25 USD"),
		"quoted thousands":       swap("1000,", `"1,000",`, "5000", `"$5,000.00"`),
		"thousands in braces":    swap("1000,", "1,000,", "5000", "$5,000.00", "2000000", "2,000,000", "64000}", "64,000}"),
		"short numbers":          swap("1000,", "1_000,", "2000000", "2M", "64000", "64k", "1000000", "1e6"),
		"leading zeros":          swap("1000,", "01000,"),
		"full-width digits":      swap("1000,", "１０００,", "usd: 1.25", "usd: ＄１．２５"),
		"full-width indents":     indent("\u3000"),
		"full-width spacing":     swap(": ", ":\u3000", ", ", ",\u3000", "\n", "\u3000\n"),
		"no-break spaces":        strings.ReplaceAll(indent("\u00A0\u00A0"), ": ", ":\u00A0"),
		"zero-width spaces":      swap("gpt-5*", "gpt-5\u200B*", "\nplans", "\n\uFEFFplans"),
		"tab indents":            indent("\t"),
		"tab spacing":            swap(": ", ":\t", "\n", "\t\n"),
		"durations":              swap("7d", "1 week", "5m", "300s", "400d", "399d24h", "10s", "10 Seconds"),
		"unquoted references":    regexp.MustCompile(`"(\$\{\w+\})"`).ReplaceAllString(full, "$1"),
		"lone values":            swap(`["${MASU_APP_KEY}"]`, `"${MASU_APP_KEY}"`, "by: [team]", "by: team", "shadow: true", "shadow: Yes"),
		"percent signs":          swap("[50, 100]", "[50%, 100%]"),
		"environment in numbers": swap("lease: 10s", "lease: ${TEN}s", "concurrent: 2", "concurrent: ${UNSET:-2}"),
	} {
		if got, err := read(text); text == full || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read differently: %v", name, err)
		}
	}
}

func TestPlansShareThroughAnchors(t *testing.T) {
	c := mustRead(t, completed(`default_plan: free
plans:
  free:
    limits: &basic
      daily: {requests: 10, per: day}
      monthly: {usd: 1, per: month}
  paid:
    limits:
      <<: *basic
      daily: {requests: 0, per: day}`))
	if got := c.Policy.Plans["paid"].Limits; len(got) != 2 || got[0].Amount != 0 || got[1].Amount != 1e9 {
		t.Errorf("got %+v", got)
	}
}

func TestEnvironmentIsOnlyEverAValue(t *testing.T) {
	const awkward = `a", b]: {c} #${KEY} 0123456789`
	r := &reader{lookupEnv: func(string) (string, bool) { return awkward, true }}
	c, err := parse(r, []byte(completed(`plans: {free: {message: "$${KEY} costs $5"}}`)), nil)
	if err != nil || c.Identity.AppKeys[0] != awkward || c.Policy.Plans["free"].Messages[masu.English] != "${KEY} costs $5" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestQuotedAndRareNamesAreKeptAsTyped(t *testing.T) {
	c := mustRead(t, completed(`upstreams: {claude: {api: anthropic, url: "https://a.example"}}
limits:
  a:
    usd: 1
    per: day
    when:
      team: ["Red, Inc.", "“Blue”", -1001, `+"\uE000田"+`]
      model: ["@cf/meta/llama-3", "ft:gpt-4o:acme::1", "claude-*[1m]"]
      provider: [Anthropic, elsewhere]
      plan: ["f*"]`))
	if got, want := c.Policy.Limits[0].When["team"], []string{"Red, Inc.", "“Blue”", "-1001", "\uE000田"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFaultsNameLineKeyAndMend(t *testing.T) {
	limit := func(text string) string { return "plans:\n  free:\n    limits:\n      daily: " + text }
	const daily, longSecret = "line 4: plans.free.limits.daily", "sk-" + hush + "0123456789"
	for _, c := range [][2]string{
		{limit("{requets: 10, per: day}"), daily + ".requets: unknown key; did you mean requests?"},
		{limit("{requests: 10, per: daily}"), daily + `.per: "daily" is not allowed here; did you mean day?`},
		{limit("{requests: 10, per: year}"), "use one of minute, hour, day, week, month, billing_month"},
		{limit("{requests: -1, per: day}"), daily + `.requests: "-1" is negative`},
		{limit("{requests: unlimited, per: day}"), "leaving the limit out"},
		{limit("{requests: 1.9, per: day}"), "not a whole number"},
		{limit("{requests: 1.000, per: day}"), "could be read two ways"},
		{limit("{requests: 1e30, per: day}"), "too large"},
		{limit("{requests: , per: day}"), daily + ".requests: the value is missing"},
		{limit("{usd: 1,50, per: day}"), daily + `.usd: "1,50" has a comma`},
		{limit("{usd: 0,500, per: day}"), "has a comma"},
		{limit("{usd: 150円, per: day}"), "not in US dollars"},
		{limit("{usd: 1, requests: 1, per: day}"), daily + ": a limit has one unit"},
		{limit("{per: day}"), daily + ": the limit has no amount"},
		{limit("{usd: 1}"), daily + ": the limit needs a window"},
		{limit("{usd: 1, rolling: 5}"), "not a length of time"},
		{limit("{usd: 1, rolling: 1M}"), "not a length of time"},
		{limit("{usd: 1, rolling: 400d}"), "not between 1s and 366d"},
		{limit("{usd: 1, per: day, by: }"), daily + ".by: the value is missing"},
		{limit("{usd: 1, per: day, by: [users]}"), "did you mean user?"},
		{limit(`{usd: 1, per: day, by: "user, model"}`), "write a list"},
		{limit("{usd: 1, per: day, when: {models: [m]}}"), "did you mean model?"},
		{limit("{usd: 1, per: day, when: {model: []}}"), "the list is empty"},
		{limit("{usd: 1, per: day, when: {model: [“gpt-5*”]}}"), daily + ".when.model: replace the curly quotes"},
		{limit("{usd: 1, per: day, when: {“team”: [red]}}"), "replace the curly quotes"},
		{limit("{usd: 1, per: day, when: {model: [gpt-5 gpt-4o]}}"), "not one name"},
		{limit("{usd: 1, per: day, when: {model: 'gpt-5,gpt-4o'}}"), "not one name"},
		{limit("{usd: 1, per: day, when: {model: [gpt–5]}}"), "not one name in ASCII"},
		{limit("{usd: 1, per: day, when: {team: [赤、青]}}"), daily + ".when.team: …write a list"},
		{limit("{usd: 1, per: day, when: {team: [＊]}}"), "ASCII punctuation"},
		{limit("\n        usd: 1\n        per: day\n        when:\n          team: red, blue"), "line 8: …write a list"},
		{limit("\n        usd: 1\n        per: day\n        when:\n          team:\n            -red\n            -blue"), "write a list"},
		{limit("{usd: 1, per: day, when: {plan: [fre]}}"), daily + `.when: "fre" is not a plan; did you mean free?`},
		{limit("{usd: 1, per: day, when: {provider: [work]}}\nupstreams: {work: {api: anthropic, url: 'https://a.example'}}"), daily + ".when: …did you mean anthropic?"},
		{limit("{usd: 1, per: day, when: {provider: [gemini]}}\nupstreams: {work: {api: gemini, url: 'https://a.example'}}"), "did you mean google?"},
		{limit("{usd: 1, per: day, by: [user model]}"), "write a list"},
		{"plans:\n  free:\n    limits:", "line 3: plans.free.limits: there are none"},
		{"plans: {free: {fallback: {gpt-5、gpt-4o: gpt-5-mini}}}", "not one name"},
		{limit("{usd: 1, per: day, Per: month}"), "also on line 4"},
		{limit("{requests:10, per: day}"), daily + ".requests: unknown key; write an ASCII colon and a space"},
		{limit("{requests：10, per: day}"), "write an ASCII colon"},
		{limit("10"), daily + ": this must be keys with values"},
		{limit("{usd: 1, per: day}\n      daily: {usd: 2, per: day}"), "line 5: plans.free.limits.daily: this key is also on line 4"},
		{limit("{usd: 1, per: day}\nlimits:\n  daily: {usd: 2, per: day}"), "line 6: limits.daily: the plan \"free\" has another limit of this name"},
		{limit("{usd: 1, per: day"), "began on line 4"},
		{"plans:\n  free:\n\tlimits: {}", "line 3: this is not valid YAML…tabs"},
		{"log:\n\tlevel: info\nplans:\n  free: {}", "line 4: …with spaces or with tabs"},
		{"```yaml\ntimezone: UTC", "line 1: …remove the Markdown fence"},
		{"timezone：UTC\nlanguage: ja", "full-width punctuation"},
		{"\n" + must(japanese.ShiftJIS.NewEncoder().String("# 設定")), "line 2: the text is not UTF-8"},
		{"timezone: UTC\n---\nlanguage: ja", "line 2: a second YAML document"},
		{"plans:\n  free:", "line 2: plans.free: the plan is empty"},
		{"plans: {free: {models: []}}", "the list is empty"},
		{"plans: {free: {hosted_tools: {hold_usd: 0}}}", "above zero"},
		{`plans: {free: {upgrade_url: "javascript:x"}}`, "not a link"},
		{"plans: {}", "line 1: plans: there must be at least one plan"},
		{"plans: {a: {}, b: {}}", "add default_plan"},
		{"\ndefault_plan: fre", `line 2: default_plan: "fre" is not a plan; did you mean free?`},
		{"auth:\n  anonymous:\n    plan: guest", `line 3: auth.anonymous.plan: "guest" is not a plan`},
		{"timezone: JST", `line 1: timezone: "JST" is not a time zone`},
		{"listen: http://localhost:80", "not an address"},
		{"listen: 8788\nadmin: {key: '${ADMIN}'}", "line 2: admin.listen: this is also the public address"},
		{"auth: {}", "nobody could call"},
		{"auth: {app_keys: ['${UNSET}']}", "auth.app_keys: the environment variable UNSET is not set"},
		{"auth: {app_keys: ['${EMPTY}']}", "EMPTY is empty"},
		{"auth: {app_keys: ['${BROKEN']}", "does not begin a reference"},
		{"auth: {app_keys: [$MASU_APPLICATION_KEY]}", "${NAME}"},
		{"auth: {app_keys: [“${KEY}”]}", "curly quote"},
		{"auth: {app_keys: [" + hush + "]}", "too weak, with fewer than 16"},
		{"auth: {app_keys: [please-change-me-" + hush + "]}", "placeholder"},
		{"admin: {key: xxxxxxxxxxxxxxxxxxxx}", "admin.key: this is too weak"},
		{"admin: {key: '${KEY}'}", "also an app key"},
		{"admin: {listen: 9001}", "line 1: admin: key is missing"},
		{"auth: {jwt: {secret: " + longSecret + ", issuer: i, audience: a}}", "fewer than 32"},
		{"auth: {jwt: {secret: '${JWT_SECRET}', issuer: i}}", "auth.jwt: audience is missing"},
		{"auth: {jwt: {issuer: i, audience: a}}", "either jwks_url or secret"},
		{"auth: {jwt: {jwks_url: 'http://issuer.example/" + hush + "', issuer: i, audience: a}}", "need https://"},
		{"auth: {jwt: {secret: '${JWT_SECRET}', issuer: i, audience: a, header: H}}\ncors: {origins: ['*']}", "line 2: cors.origins: with auth.jwt.header"},
		{"auth: {anonymous: {plan: free, trusted_proxies: [0.0.0.0/0]}}", "every visitor choose an address"},
		{"cors: {origins: [app.example]}", "not an origin"},
		{"cors: {origins: ['https://*example.com']}", "not an origin"},
		{"store: mysql://u:" + hush + "@db/x", "line 1: store: write a folder"},
		{"store: redis:/u:" + hush + "@db", "write a folder"},
		{"store: $DATABASE_URL", "line 1: store: to read an environment variable"},
		{"store: $HOME/masu-data", "${NAME}"},
		{"store: “./masu-data”", "curly quotes"},
		{"store: ./masu-data ＃保存先", "write a folder"},
		{"store: postgres://u:" + hush + "#1@db/app", "line 1: store: …percent-encode"},
		{"members: {query: q, url: 'mysql://u:" + hush + "@db/x'}", "members.url: …write postgres://"},
		{"upstreams: {a: {api: openai, url: 'https://a.example', key: Bearer " + longSecret + "}}", "without Bearer"},
		{"store: localhost:6379", "write a folder"},
		{"store: redis://u:" + hush + "@db:port", "line 1: store: "},
		{"members: {query: q}", "url is missing"},
		{"tls: {cert: cert.pem, key: " + longSecret + "}", "line 1: tls: the file that cert names cannot be read"},
		{"upstreams: {v1: {api: openai, url: 'https://a.example'}}", "upstreams.v1: the name begins a URL's path"},
		{"upstreams: {a: {api: openai, url: api.openai.com}}", "upstreams.a.url: this is not a URL"},
		{"upstreams: {a: {api: openai, url: 'https://u:" + hush + "@a.example'}}", "no user name or password"},
		{"upstreams: {a: {api: openai, url: 'https://a.example', key: $OPENAI_API_KEY}}", "upstreams.a.key: to read an environment variable"},
		{"upstreams: {a: {api: " + longSecret + ", url: 'https://a.example'}}", "upstreams.a.api: the value is not allowed"},
		{"upstreams: {a: {api: '${KEY}', url: 'https://a.example'}}", `"${KEY}" is not allowed`},
		{"upstreams: {a: {key:" + longSecret + "}}", "upstreams.a.key: unknown key"},
		{"upstreams: {a: {" + longSecret + "}}", "unknown key"},
		{"upstreams: {a: {headers: {X-Key:" + longSecret + "}}}", "upstreams.a.headers.X-Key: write a name, a colon"},
		{"admin: {key: *" + longSecret + "}", "not valid YAML"},
		{"prices:\n  m: {input: 1}", "line 2: prices.m.input: unknown key; a price needs its unit"},
		{"prices:\n  m: {input_per_mtok: -1, output_per_mtok: 1}", "is negative"},
		{"prices:\n  m: {input_per_mtok: 1}", "line 2: prices.m: output_per_mtok is missing"},
		{"price_catalogue: nowhere.json", "line 1: price_catalogue: …masu prices update"},
		{"alerts: {thresholds: [0.8]}", "not a whole number"},
		{"alerts:\n  webhooks:\n    - url: https://a.example/" + hush, "line 3: alerts.webhooks: a secret is needed"},
		{"gateway: {max_body: 32}", "not a size"},
		{"plans: &p {free: {<<: *p}}", "unknown key"},
		{"plans: &p {<<: *p}", "nested more than"},
	} {
		_, err := read(completed(c[0]))
		before, after, _ := strings.Cut(c[1], "…")
		if got := fmt.Sprint(err); !strings.Contains(got, before) || !strings.Contains(got, after) || strings.Contains(got, hush) {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestAllFaultsAreListedAtOnce(t *testing.T) {
	_, err := read("lnguage: ja\ntimezone: Tokyo\n")
	want := "masu.yaml, line 1: lnguage: unknown key; did you mean language?\n" +
		`masu.yaml, line 2: timezone: "Tokyo" is not a time zone; use an IANA name such as Asia/Tokyo or UTC`
	if fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	if _, err := read("# nothing\n"); !strings.Contains(fmt.Sprint(err), "line 1: plans is missing") {
		t.Errorf("an empty file gave %v", err)
	}
}

func TestAliasesCannotMultiplyTheWork(t *testing.T) {
	many := func(format string) string {
		var items []string
		for i := range 500 {
			items = append(items, fmt.Sprintf(format, i))
		}
		return strings.Join(items, ", ")
	}
	_, err := read(completed("plans: {p: &p {limits: {l: &l {usd: 1, per: day, when: {k: [" + many("v%d") + "]}}, " + many("l%d: *l") + "}}, " + many("p%d: *p") + "}"))
	if !strings.Contains(fmt.Sprint(err), "aliases make the file too large") {
		t.Errorf("got %.300v", err)
	}
}

func TestOperatorNeedsNoProviderOrAppKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "masu.yaml")
	text := "auth: {app_keys: ['${MASU_TEST_UNSET}']}\nupstreams: {a: {api: openai, url: 'https://a.example', key: '${MASU_TEST_UNSET}'}}"
	if err := os.WriteFile(path, []byte(completed(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil {
		t.Error("serving needs the keys")
	}
	if c, err := LoadForOperator(path); err != nil || c.Store.Folder != filepath.Join(filepath.Dir(path), "masu-data") {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add(completed("limits: {a: &a {usd: $1,000.50, rolling: 1h30m}, b: {<<: *a,\u3000by: ${TEN}}}"))
	located := regexp.MustCompile(`^masu\.yaml, line [1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "price_catalogue") || strings.Contains(text, "cert") {
			return // These read other files.
		}
		c, err := read(text)
		switch {
		case err != nil && !located.MatchString(err.Error()):
			t.Fatalf("the error names no line: %v", err)
		case err != nil && strings.Contains(err.Error(), hush) && !strings.Contains(text, hush):
			t.Fatalf("the error shows a secret: %v", err)
		case err == nil:
			if _, err := identity.New(c.Identity); err != nil || c.Policy.Validate() != nil {
				t.Fatalf("the file was accepted, but cannot be served: %v, %v", err, c.Policy.Validate())
			}
		}
	})
}
