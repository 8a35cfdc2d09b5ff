//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	appKey    = "bench-app-4f9a1c7e02d6483bb5e8a3197c60d2f4"
	adminKey  = "bench-admin-b83e57d1a90c4f26973d0e6a15c8f4b2"
	jwtSecret = "bench-jwt-60c2e9f7134a4d8b85f1a7d30b9e6c52"
)

// A policy changes the configuration that masu is measured with.
type policy struct {
	name string
	// auth, planLimits and limits are YAML. planLimits replaces the default, which no trial can use up.
	auth, planLimits, limits string
	// identity replaces the headers that name the caller. In it, {credential} is what credential gives for the user.
	identity   string
	credential func(user int) string
	prepare    func(*server) error
}

const configFormat = `
listen: %q
admin: {listen: %q, key: %q}
store: %q
timezone: Asia/Tokyo
auth: {app_keys: [%q], %s}
upstreams:
  openai: {api: openai, url: %[7]q, key: mock-provider-key}
  anthropic: {api: anthropic, url: %[7]q, key: mock-provider-key}
  gemini: {api: gemini, url: %[7]q, key: mock-provider-key}
default_plan: free
plans:
  free: {limits: {%s}}
  single: {limits: {daily: {requests: 1, per: day}}}
limits: {%s}
`

const (
	monthlyLimit  = "monthly: {usd: 100000000, per: month}"
	defaultLimits = "daily: {requests: 1000000000, per: day}, " + monthlyLimit
)

var (
	sharedBudget = policy{name: "shared budget", limits: "everyone: {usd: 100000000, per: month, by: []}"}

	rollingWindows = policy{name: "rolling", planLimits: "short: {requests: 1000000000, rolling: 5h}, long: {usd: 100000000, rolling: 168h}"}

	idleRules = policy{name: "100 idle rules", limits: func() string {
		var rules strings.Builder
		for i := range 100 {
			fmt.Fprintf(&rules, `rule%d: {tokens: 1000, per: day, when: {model: ["other-%[1]d-*"]}}, `, i)
		}
		return rules.String()
	}()}

	prepaid = policy{name: "credits", planLimits: "daily: {requests: 1, per: day}, " + monthlyLimit, prepare: func(s *server) error {
		_, err := s.admin("POST", "/v1/users/"+userID(1)+"/credits", `{"requests":1000000000}`)
		return err
	}}

	// exhausted uses up the plan that refusedChat names.
	exhausted = policy{prepare: func(s *server) error { return s.complete(smallChat, 1) }}

	jwtUsers = policy{
		name:     "JWT",
		auth:     fmt.Sprintf("jwt: {secret: %q, issuer: bench, audience: masu}", jwtSecret),
		identity: "Authorization: Bearer {credential}\r\n",
		credential: func(user int) string {
			claims := jwt.MapClaims{"sub": userID(user), "iss": "bench", "aud": "masu", "exp": time.Now().Add(time.Hour).Unix()}
			token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret)) // A bad token fails the trial.
			return token
		},
	}

	visitors = policy{
		name:     "anonymous",
		auth:     "anonymous: {plan: free, trusted_proxies: [127.0.0.1/32]}",
		identity: "X-Forwarded-For: {credential}\r\n",
		credential: func(user int) string {
			return netip.AddrFrom4([4]byte{198, 18, byte(user >> 8), byte(user)}).String()
		},
	}
)

func userID(user int) string { return fmt.Sprintf(userFormat, user) }
