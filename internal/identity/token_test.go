package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	rsaKey = must(rsa.GenerateKey(rand.Reader, 2048))
	ecKey  = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey  = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

// keyServer is an issuer's JWKS address, reached without a socket so that tests can move the clock.
type keyServer struct {
	sync.Mutex
	keys    []jwkset.JWKMarshal
	down    bool
	fetches int
}

func jwk(key any, id string, algorithm jwkset.ALG) jwkset.JWKMarshal {
	return must(jwkset.NewJWKFromKey(key, jwkset.JWKOptions{Marshal: jwkset.JWKMarshalOptions{Private: true}, Metadata: jwkset.JWKMetadataOptions{KID: id, ALG: algorithm}})).Marshal()
}

func (s *keyServer) publish(keys ...jwkset.JWKMarshal) {
	s.Lock()
	defer s.Unlock()
	s.keys, s.down = keys, keys == nil
}

func (s *keyServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.Lock()
	defer s.Unlock()
	if s.fetches++; s.down {
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	err := json.NewEncoder(w).Encode(jwkset.JWKSMarshal{Keys: s.keys})
	return w.Result(), err
}

func byKeySet(t testing.TB, log *bytes.Buffer, keys ...jwkset.JWKMarshal) (*Authenticator, *keyServer) {
	t.Helper()
	server := &keyServer{}
	server.publish(keys...)
	a := authenticator(t, Options{
		JWT:    &JWT{JWKSURL: "https://issuer.example/jwks?apikey=hush", Issuer: issuer, Audience: []string{"masu"}},
		Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	a.tokens.remote.client.Transport = server
	return a, server
}

func TestTokenNeedsIssuerAudienceExpiryAndUser(t *testing.T) {
	a := authenticator(t, Options{JWT: sharedSecret()})
	for _, c := range []struct {
		changes jwt.MapClaims
		want    string
	}{
		{jwt.MapClaims{"aud": []string{"other", "masu"}}, "alice/"},
		{jwt.MapClaims{"sub": int64(9007199254740993)}, "9007199254740993/"},
		{jwt.MapClaims{"iss": issuer + "/"}, "401 …another issuer"},
		{jwt.MapClaims{"aud": "other"}, "401 …another audience"},
		{jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}, "401 …expired"},
		{jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}, "401 …not valid yet"},
		{jwt.MapClaims{"iss": nil}, "401 …needs the claims"},
		{jwt.MapClaims{"aud": nil}, "401 …needs the claims"},
		{jwt.MapClaims{"exp": nil}, "401 …needs the claims"},
		{jwt.MapClaims{"exp": 0}, "401 …"},
		{jwt.MapClaims{"sub": ""}, "401 …names no user"},
		{jwt.MapClaims{"plan": []string{"paid"}}, "401 …claim plan is an object or array"},
		{jwt.MapClaims{"padding": strings.Repeat("x", maxTokenBytes)}, "401 …longer than"},
	} {
		expect(t, a, withKey(hs256(t, c.changes)), c.want)
	}
	if _, err := New(Options{JWT: &JWT{Secret: secret, Issuer: issuer}}); err == nil {
		t.Error("settings with no audience were accepted")
	}
}

func TestNestedClaimsAreRead(t *testing.T) {
	settings := sharedSecret()
	settings.UserClaim, settings.PlanClaim = "user.id", "https://app.example/billing.plan"
	settings.ZoneClaim, settings.AnchorClaim = "user.prefs.zone", "https://app.example/billing.since"
	settings.MetadataClaims = map[string]string{"team": "https://app.example/team", "absent": "user.id.deeper"}
	caller, err := authenticator(t, Options{JWT: settings}).Identify(withKey(hs256(t, jwt.MapClaims{
		"user":                        map[string]any{"id": "u1", "prefs": map[string]any{"zone": "Asia/Tokyo"}},
		"https://app.example/billing": map[string]any{"plan": "paid", "since": 1801353600},
		"https://app.example/team":    42,
	})))
	c := caller.Call
	got := fmt.Sprintln(err, c.User, c.Plan, c.Zone, c.Anchor.UTC().Format(time.DateOnly), c.Metadata)
	if want := "<nil> u1 paid Asia/Tokyo 2027-01-31 map[team:42]\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAlgorithmIsPinned(t *testing.T) {
	const refused = "401 …not signed with"
	unsigned := sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "rsa", nil)
	a := authenticator(t, Options{JWT: sharedSecret()})
	expect(t, a, withKey(unsigned), refused)
	expect(t, a, withKey(sign(t, jwt.SigningMethodHS512, []byte(secret), "", nil)), refused)
	expect(t, a, withKey(sign(t, jwt.SigningMethodHS256, []byte(secret+"!"), "", nil)), refused)

	weak, forEncrypting := must(rsa.GenerateKey(rand.Reader, 1024)), jwk(&ecKey.PublicKey, "enc", "")
	forEncrypting.USE = jwkset.UseEnc
	a, _ = byKeySet(t, new(bytes.Buffer), jwk(&rsaKey.PublicKey, "rsa", jwkset.AlgRS256), jwk(&ecKey.PublicKey, "ec", ""),
		jwk(edKey.Public(), "ed", ""), jwk([]byte(secret), "oct", ""), jwk(&weak.PublicKey, "weak", ""), forEncrypting)
	for token, want := range map[string]string{
		sign(t, jwt.SigningMethodRS256, rsaKey, "rsa", nil):         "alice/",
		sign(t, jwt.SigningMethodES256, ecKey, "ec", nil):           "alice/",
		sign(t, jwt.SigningMethodES256, ecKey, "", nil):             "alice/",
		sign(t, jwt.SigningMethodEdDSA, edKey, "ed", nil):           "alice/",
		sign(t, jwt.SigningMethodPS256, rsaKey, "rsa", nil):         refused,
		sign(t, jwt.SigningMethodRS256, rsaKey, "ec", nil):          refused,
		sign(t, jwt.SigningMethodRS256, weak, "weak", nil):          refused,
		sign(t, jwt.SigningMethodES256, ecKey, "enc", nil):          refused,
		sign(t, jwt.SigningMethodHS256, []byte(secret), "oct", nil): refused,
		unsigned: refused,
		sign(t, jwt.SigningMethodHS256, x509.MarshalPKCS1PublicKey(&rsaKey.PublicKey), "rsa", nil): refused,
	} {
		expect(t, a, withKey(token), want)
	}
}

func TestCachedTokenStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, r := authenticator(t, Options{JWT: sharedSecret()}), withKey(hs256(t, nil))
		expect(t, a, r, "alice/")
		time.Sleep(time.Hour - time.Second)
		expect(t, a, r, "alice/")
		time.Sleep(time.Second + leeway)
		expect(t, a, r, "401 …expired")
	})
}

func TestVerifiedTokenIsNotParsedAgain(t *testing.T) {
	a, _ := byKeySet(t, new(bytes.Buffer), jwk(&rsaKey.PublicKey, "rsa", ""))
	r := withKey(sign(t, jwt.SigningMethodRS256, rsaKey, "rsa", nil))
	expect(t, a, r, "alice/")
	if allocations := testing.AllocsPerRun(100, func() { _, _ = a.Identify(r) }); allocations > 0 {
		t.Errorf("a known token takes %v allocations", allocations)
	}
}

func TestKeysRotate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldKey, newKey := jwk(&rsaKey.PublicKey, "old", ""), jwk(&ecKey.PublicKey, "new", "")
		oldToken, newToken := withKey(sign(t, jwt.SigningMethodRS256, rsaKey, "old", nil)), withKey(sign(t, jwt.SigningMethodES256, ecKey, "new", nil))
		a, server := byKeySet(t, new(bytes.Buffer), oldKey)
		expect(t, a, oldToken, "alice/")

		server.publish(oldKey, newKey)
		var atOnce sync.WaitGroup
		for range 50 {
			atOnce.Go(func() { expect(t, a, newToken, "alice/") })
		}
		atOnce.Wait()
		expect(t, a, oldToken, "alice/")

		server.publish(newKey)
		time.Sleep(refreshAfter + time.Second)
		expect(t, a, newToken, "alice/")
		synctest.Wait()
		expect(t, a, oldToken, "401 …not signed with")

		// After a quiet spell, not even the first call gets by on a withdrawn key.
		server.publish(oldKey)
		time.Sleep(trustFor + time.Second)
		expect(t, a, newToken, "401 …not signed with")
	})
}

func TestUnknownKeysCannotFloodTheIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, server := byKeySet(t, new(bytes.Buffer), jwk(&rsaKey.PublicKey, "rsa", ""))
		for i := range 100 {
			expect(t, a, withKey(sign(t, jwt.SigningMethodEdDSA, edKey, strconv.Itoa(i), nil)), "401 …")
		}
		if server.fetches > 1+promptBurst {
			t.Errorf("the keys were fetched %d times", server.fetches)
		}
	})
}

func TestFailedFetchIsVisibleAndPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		a, server := byKeySet(t, &log)
		r := withKey(sign(t, jwt.SigningMethodRS256, rsaKey, "rsa", nil))
		if err := a.Ready(t.Context()); err == nil || !strings.Contains(log.String(), "connection refused") || strings.Contains(log.String(), "hush") {
			t.Errorf("Ready gave %v, and logged %s", err, &log)
		}
		expect(t, a, r, "503 …could not be fetched")
		expect(t, a, withKey(appKey), "app /")

		server.publish(jwk(&rsaKey.PublicKey, "rsa", ""))
		expect(t, a, r, "alice/")

		// An outage of the issuer does not sign everyone out.
		server.publish()
		time.Sleep(2 * trustFor)
		expect(t, a, r, "alice/")
	})
}

func TestKeysAreNotFetchedThroughARedirectToPlainHTTP(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"keys":[]}`) }))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer secure.Close()
	keys := newRemoteKeys(secure.URL, slog.New(slog.DiscardHandler))
	keys.client.Transport = secure.Client().Transport
	if _, err := keys.current(t.Context()); !strings.Contains(fmt.Sprint(err), "from https to http") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkIdentify(b *testing.B) {
	a, _ := byKeySet(b, new(bytes.Buffer), jwk(&rsaKey.PublicKey, "rsa", ""))
	for name, r := range map[string]*http.Request{
		"app key": withKey(appKey, "Masu-User", "alice"),
		"RS256":   withKey(sign(b, jwt.SigningMethodRS256, rsaKey, "rsa", jwt.MapClaims{"profile": strings.Repeat("x", 400)})),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := a.Identify(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
