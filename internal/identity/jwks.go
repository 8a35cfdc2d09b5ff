package identity

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

const (
	// Keys are fetched again, in the background, once they are refreshAfter old. After a quiet spell
	// longer than trustFor, callers wait for the fetch, so a withdrawn key never lasts longer than that.
	refreshAfter = 2 * time.Minute
	trustFor     = 5 * time.Minute
	// A token with an unknown key prompts a fetch, but made-up tokens cannot flood the issuer.
	promptEvery = 5 * time.Second
	promptBurst = 5

	fetchTimeout   = 5 * time.Second
	maxRedirects   = 5
	maxKeySetBytes = 1 << 20
	minRSABits     = 2048
)

var errNoKeys = errors.New("the keys that tokens are signed with could not be fetched")

// keySet is the issuer's public keys. A fetch that finds the same keys keeps the same pointer.
type keySet struct{ keys []publicKey }

type publicKey struct {
	id, algorithm string
	key           jwt.VerificationKey
}

// find gives the keys that could have signed a token. The token's algorithm must be the key's, if that names one.
func (s *keySet) find(id, algorithm string) (found jwt.VerificationKeySet) {
	for _, k := range s.keys {
		if (id == "" || k.id == id) && (k.algorithm == "" || k.algorithm == algorithm) {
			found.Keys = append(found.Keys, k.key)
		}
	}
	return found
}

// remoteKeys follows a JWKS URL as requests arrive, so it has nothing to stop.
type remoteKeys struct {
	url     string
	client  *http.Client
	logger  *slog.Logger
	latest  atomic.Pointer[attempt]
	flight  singleflight.Group
	prompts *rate.Limiter
}

// attempt is a fetch that has ended. One that failed keeps the keys of the one before.
type attempt struct {
	at   time.Time
	keys *keySet
	err  error
}

func newRemoteKeys(url string, logger *slog.Logger) *remoteKeys {
	client := &http.Client{Timeout: fetchTimeout, CheckRedirect: checkRedirect}
	r := &remoteKeys{url: url, client: client, logger: logger, prompts: rate.NewLimiter(rate.Every(promptEvery), promptBurst)}
	r.latest.Store(&attempt{})
	return r
}

// checkRedirect keeps keys that were asked for over HTTPS from arriving where anyone on the way could replace them.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	switch {
	case earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from https to http")
	case len(earlier) > maxRedirects:
		return errors.New("it redirects too many times")
	}
	return nil
}

// current gives the issuer's keys, or an error if there have never been any.
func (r *remoteKeys) current(ctx context.Context) (*keySet, error) {
	last := r.latest.Load()
	switch age := time.Since(last.at); {
	case age > trustFor || last.keys == nil && r.prompts.Allow():
		return r.wait(ctx, r.refresh(last))
	case age > refreshAfter:
		r.refresh(last)
	}
	return last.result()
}

// holding is current for a token that names its key, which may be a new one.
func (r *remoteKeys) holding(ctx context.Context, id string) (*keySet, error) {
	keys, err := r.current(ctx)
	if err != nil || id == "" || slices.ContainsFunc(keys.keys, func(k publicKey) bool { return k.id == id }) {
		return keys, err
	}
	// Callers who arrive together share one prompt, so that none of them is refused for want of another.
	last := r.latest.Load()
	return r.wait(ctx, r.flight.DoChan("prompted", func() (any, error) {
		if r.prompts.Allow() {
			<-r.refresh(last)
		}
		return nil, nil
	}))
}

func (r *remoteKeys) wait(ctx context.Context, done <-chan singleflight.Result) (*keySet, error) {
	select {
	case <-done:
		return r.latest.Load().result()
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", errNoKeys, ctx.Err())
	}
}

func (a *attempt) result() (*keySet, error) {
	if a.keys == nil {
		return nil, fmt.Errorf("%w: %w", errNoKeys, a.err)
	}
	return a.keys, nil
}

// refresh follows the attempt last with another, unless someone else has.
func (r *remoteKeys) refresh(last *attempt) <-chan singleflight.Result {
	return r.flight.DoChan("fetch", func() (any, error) {
		if r.latest.Load() != last {
			return nil, nil
		}
		keys, err := r.fetch()
		if err != nil {
			r.logger.Error("fetching auth.jwt.jwks_url failed", "error", err, "has_earlier_keys", last.keys != nil)
		}
		if err != nil || reflect.DeepEqual(keys, last.keys) {
			keys = last.keys
		}
		r.latest.Store(&attempt{time.Now(), keys, err})
		return nil, nil
	})
}

func (r *remoteKeys) fetch() (*keySet, error) {
	response, err := r.client.Get(r.url)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // The URL may hold a secret.
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	var document jwkset.JWKSMarshal
	if err := json.NewDecoder(io.LimitReader(response.Body, maxKeySetBytes)).Decode(&document); err != nil || document.Keys == nil {
		return nil, errors.New(`its answer is not a JSON Web Key Set, which looks like {"keys":[…]}`)
	}
	set := &keySet{}
	for _, listed := range document.Keys {
		if key, ok := signingKey(listed); ok {
			set.keys = append(set.keys, publicKey{listed.KID, string(listed.ALG), key})
		}
	}
	// An empty set is still the issuer's word: it has withdrawn every key.
	if len(set.keys) == 0 {
		r.logger.Error("auth.jwt.jwks_url lists no usable public key, so every token is refused; for HS256, set auth.jwt.secret instead")
	}
	return set, nil
}

func signingKey(listed jwkset.JWKMarshal) (jwt.VerificationKey, bool) {
	// Certificates add nothing to a key that is trusted for where it came from.
	bare := jwkset.JWKMarshal{KTY: listed.KTY, CRV: listed.CRV, X: listed.X, Y: listed.Y, N: listed.N, E: listed.E}
	parsed, err := jwkset.NewJWKFromMarshal(bare, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
	if err != nil || listed.USE == jwkset.UseEnc {
		return nil, false
	}
	key, isRSA := parsed.Key().(*rsa.PublicKey)
	return parsed.Key(), !isRSA || key.N.BitLen() >= minRSABits
}
