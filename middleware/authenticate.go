package middleware

import (
	"fmt"
	"net/http"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/identity"
	"github.com/masu/masu/internal/reply"
)

// Auth lists the ways in, as auth does in masu's configuration file: AppKeys, JWT and Anonymous.
// Origins are the other sites whose pages may call.
type Auth = identity.Options

// JWT checks end users' tokens, by JWKSURL or Secret, and by Issuer and Audience.
// UserClaim, PlanClaim, ZoneClaim, AnchorClaim and MetadataClaims say where a token has each fact.
type JWT = identity.JWT

// Anonymous admits visitors to a Plan, and counts them by an address that only TrustedProxies may forward.
type Anonymous = identity.Anonymous

// Authenticate identifies callers exactly as masu's gateway does. Its refusals keep their own status.
func Authenticate(auth Auth) (Identify, error) {
	if err := checkStrength(auth); err != nil {
		return nil, err
	}
	authenticator, err := identity.New(auth)
	if err != nil {
		return nil, err
	}
	return func(r *http.Request) (masu.Call, error) {
		caller, err := authenticator.Identify(r)
		if caller.App && caller.Call.User == "" {
			err = &reply.Problem{Code: reply.BadRequest, Message: "the user is missing; name one in the Masu-User header"}
		}
		return caller.Call, err
	}, nil
}

func checkStrength(auth Auth) error {
	for i, key := range auth.AppKeys {
		if err := identity.CheckStrength(key, identity.MinKeyLength); err != nil {
			return fmt.Errorf("AppKeys[%d]: %w", i, err)
		}
	}
	if auth.JWT != nil && auth.JWT.Secret != "" {
		if err := identity.CheckStrength(auth.JWT.Secret, identity.MinSecretLength); err != nil {
			return fmt.Errorf("JWT.Secret: %w", err)
		}
	}
	return nil
}
