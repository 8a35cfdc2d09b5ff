package config

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/masu/masu/internal/identity"
)

func auth(o *identity.Options) shape {
	return object(
		optional("app_keys", list(&o.AppKeys, ownKey), "Keys for your server, which may name any user and plan."),
		optional("jwt", present(&o.JWT, token), "Admits end users who bring a token."),
		optional("anonymous", present(&o.Anonymous, anonymous), "Admits visitors who are not logged in, counted by IP address."),
	).check(func() error {
		if len(o.AppKeys) == 0 && o.JWT == nil && o.Anonymous == nil {
			return errors.New("nobody could call; add app_keys, jwt or anonymous")
		}
		return nil
	})
}

func token(j *identity.JWT) shape {
	return object(
		optional("jwks_url", webURL(&j.JWKSURL).check(func() error { return checkTransport(j.JWKSURL) }), "Where the issuer publishes its public keys."),
		optional("secret", secret(&j.Secret, func(text string) error { return identity.CheckStrength(text, identity.MinSecretLength) }), "The shared secret, for HS256."),
		required("issuer", text(&j.Issuer), "The iss claim that tokens must have."),
		required("audience", someOf(&j.Audience, text), "The aud claim that tokens must have; with a list, any one of them."),
		optional("header", headerName(&j.Header), "The header where a proxy puts the token, such as Cf-Access-Jwt-Assertion."),
		optional("user_claim", text(&j.UserClaim), "The claim that names the user: sub by default. Dots reach nested claims."),
		optional("plan_claim", text(&j.PlanClaim), "The claim that names the plan: plan by default."),
		optional("timezone_claim", text(&j.ZoneClaim), "The claim with the user's IANA time zone."),
		optional("billing_anchor_claim", text(&j.AnchorClaim), "The claim with the start of the user's subscription."),
		optional("metadata_claims", mapInto(&j.MetadataClaims, text), "For each metadata key, the claim that gives its value."),
	).with(schema{"oneOf": []schema{{"required": []string{"jwks_url"}}, {"required": []string{"secret"}}}}).check(func() error {
		if (j.JWKSURL == "") == (j.Secret == "") {
			return errors.New("give either jwks_url or secret")
		}
		return nil
	})
}

func anonymous(a *identity.Anonymous) shape {
	return object(
		required("plan", text(&a.Plan), "The plan that visitors get."),
		optional("trusted_proxies", list(&a.TrustedProxies, addressRange), "The addresses or ranges of proxies whose forwarded addresses are believed."),
		optional("address_header", headerName(&a.Header), "Where those proxies put the address: X-Forwarded-For by default."),
	)
}

var internalHost = regexp.MustCompile(`^[^.:]+$|\.(localhost|local|internal|svc)$`)

// checkTransport refuses keys that anyone on the way could replace.
func checkTransport(location string) error {
	u, _ := url.Parse(location) // webURL has checked it.
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && !ip.IsLoopback() && !ip.IsPrivate() && !internalHost.MatchString(u.Hostname()) {
		return errors.New("keys that cross the internet need https://")
	}
	return nil
}

// ownKey is a key that masu itself accepts.
func ownKey(into *string) shape {
	return secret(into, func(text string) error {
		if err := headerText(text); err != nil {
			return err
		}
		return identity.CheckStrength(text, identity.MinKeyLength)
	})
}

var originPattern = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://(\*\.)?[\w.\[\]:-]+|https?://[\w.-]+:\*)$`)

// origin is written as browsers send it: in lower case, with no path and no default port.
func origin(into *string) shape {
	return scalar(into, aString, func(text string) (string, error) {
		text = strings.TrimSuffix(folded(text), "/")
		if !originPattern.MatchString(text) {
			return "", errors.New("is not an origin; write one such as https://app.example.com or https://*.example.com, with no path")
		}
		if strings.HasPrefix(text, "https:") {
			return strings.TrimSuffix(text, ":443"), nil
		}
		return strings.TrimSuffix(text, ":80"), nil
	})
}

// checkAccess judges what the keys and origins say together.
func (c *Config) checkAccess(r *reader) {
	if c.Admin != nil && slices.Contains(c.Identity.AppKeys, c.Admin.Key) {
		r.failAt([]string{"admin", "key"}, "this is also an app key; give the admin listener a key of its own")
	}
	if c.Identity.JWT != nil && c.Identity.JWT.Header != "" && slices.Contains(c.Identity.Origins, "*") {
		r.failAt([]string{"cors", "origins"}, "with auth.jwt.header, * would let any site act as a signed-in user; list your own origins")
	}
}
