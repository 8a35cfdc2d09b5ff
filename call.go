package masu

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Call is one use of the service: who makes it, and what it needs.
// Each ID, name, key and metadata value is at most 256 bytes, and there are at most 32 metadata keys.
type Call struct {
	// User is the application's ID for the caller.
	User string
	// Visitor stands in for User when nobody is logged in. IPv6 addresses are counted by their /64.
	Visitor netip.Addr
	// Plan, Zone and Anchor apply unless the user's record sets them.
	Plan   string
	Zone   *time.Location
	Anchor time.Time

	// Model, Provider and Metadata are what limits can be split and filtered by.
	Model    string
	Provider string
	Metadata map[string]string

	// Cost and Tokens are what Consume counts, or what Reserve holds.
	Cost   Money
	Tokens int64
	// Quote, if set, takes their place for Reserve. It is asked about Model, and perhaps about its fallback.
	Quote func(model string) (Quote, error)

	// TTL is how long a hold lasts unless it is extended: at most 7 days. With none, the limiter
	// renews the hold until it is ended, so it expires only if this process dies.
	TTL time.Duration
	// IdempotencyKey makes a repeat of the call, within a day of its end, count once.
	// A call whose hold was released may be made again.
	IdempotencyKey string
	// Digest sums up the rest of the request, so that a key reused for another request is noticed.
	Digest string
}

// Quote bounds the cost of a call to a model by the length of its output,
// so that the limiter can choose an output cap that the user can afford.
type Quote struct {
	// Bound gives the most that the call can use with an output cap. It must not fall as the cap rises.
	Bound func(outputCap int64) (cost Money, tokens int64)
	// Asked is the caller's own cap, if any. Most is the largest that the model accepts: zero for a call
	// with no output. Least is the smallest that leaves the call valid.
	Asked, Most, Least int64
	// Recount, if set, counts the input properly, which may lower what Bound gives.
	// It is called only while that could spare the user a refusal or a shorter answer,
	// and until it reports that it has no better way left.
	Recount func(context.Context) (more bool)
	// Unpriced says that Bound knows only the tokens.
	Unpriced bool
	// Unbounded says that the call may cost more than Bound gives, as hosted tools do.
	Unbounded bool
}

const (
	// maxNameBytes bounds user IDs, names, keys and metadata values.
	maxNameBytes = 256
	// maxMetadata bounds the number of metadata keys.
	maxMetadata = 32
	// maxTTL bounds a hold's lease.
	maxTTL = 7 * 24 * time.Hour
)

// VisitorPrefix begins the user ID that a visitor is given. No call may name such a user.
const VisitorPrefix = "(visitor) "

// Errors that are the caller's fault. Any other error means that the store, or the directory, failed.
var (
	ErrInvalid     = errors.New("invalid input")
	ErrUnknownHold = errors.New("no such hold")
	ErrKeyReused   = errors.New("the idempotency key was already used for a different request")
)

// UserID gives the ID under which the caller is counted.
func (c *Call) UserID() string {
	address := c.Visitor.Unmap()
	switch {
	case c.User != "" || !address.IsValid():
		return c.User
	case address.Is6():
		return VisitorPrefix + netip.PrefixFrom(address, 64).Masked().String()
	}
	return VisitorPrefix + address.String()
}

func (c *Call) check() error {
	if strings.HasPrefix(c.User, VisitorPrefix) {
		return invalid("user IDs that begin with %q are kept for visitors", VisitorPrefix)
	}
	if c.User != "" || !c.Visitor.IsValid() {
		if err := checkUser(c.User); err != nil {
			return err
		}
	}
	if year := c.Anchor.Year(); year < 1 || year > 9999 {
		return invalid("the billing anchor's year is %d", year)
	}
	if len(c.Metadata) > maxMetadata {
		return invalid("metadata has more than %d keys", maxMetadata)
	}
	for key, value := range c.Metadata {
		if len(key) > maxNameBytes || len(value) > maxNameBytes {
			return invalid("the metadata key %.40q or its value is longer than %d bytes", key, maxNameBytes)
		}
	}
	return errors.Join(
		checkOptional("plan", c.Plan),
		checkOptional("provider", c.Provider),
		checkOptional("idempotency key", c.IdempotencyKey),
		checkTTL(c.TTL),
		c.spend().check(),
	)
}

func (c *Call) spend() Spend { return Spend{Model: c.Model, Cost: c.Cost, Tokens: c.Tokens} }

func (s Spend) check() error {
	switch {
	case s.Cost < 0 || s.Cost > MaxAmount:
		return invalid("usd must be between 0 and %s", Money(MaxAmount))
	case s.Tokens < 0 || s.Tokens > MaxAmount:
		return invalid("tokens must be between 0 and %d", MaxAmount)
	case s.OutputTokens < 0 || s.OutputTokens > s.Tokens:
		return invalid("output tokens must be between 0 and the total")
	}
	return checkOptional("model", s.Model)
}

func checkTTL(ttl time.Duration) error {
	if ttl < 0 || ttl > maxTTL {
		return invalid("ttl must be above zero and at most %s", maxTTL)
	}
	return nil
}

func checkUser(id string) error {
	if err := checkName(id); err != nil {
		return invalid("the user %v", err)
	}
	return nil
}

func checkOptional(what, name string) error {
	if name == "" {
		return nil
	}
	if err := checkName(name); err != nil {
		return invalid("the %s %v", what, err)
	}
	return nil
}

// checkName lets stores, logs and exports treat every name as plain text.
func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("is missing")
	case len(name) > maxNameBytes:
		return fmt.Errorf("is longer than %d bytes", maxNameBytes)
	case !utf8.ValidString(name):
		return errors.New("is not valid UTF-8")
	case strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("contains a control character")
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// callBy is the inverse of UserID.
func callBy(user, plan string) Call {
	address, isVisitor := strings.CutPrefix(user, VisitorPrefix)
	if visitor, err := netip.ParseAddr(strings.TrimSuffix(address, "/64")); isVisitor && err == nil {
		return Call{Visitor: visitor, Plan: plan}
	}
	return Call{User: user, Plan: plan}
}
