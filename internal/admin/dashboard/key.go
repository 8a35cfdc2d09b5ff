package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/masu/masu"
)

// Key is the admin key. The empty key admits nobody.
type Key string

const ticketLasts = 5 * time.Minute

// same takes a time that depends on neither where the two differ, nor how long the second is.
func same(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return hmac.Equal(a[:], b[:])
}

func (k Key) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, []byte(k))
	mac.Write([]byte(purpose + "\n" + text))
	return hex.EncodeToString(mac.Sum(nil))
}

// SignInLink gives a path that signs a browser in, for a short while, without showing it the key.
func (k Key) SignInLink(now time.Time) string {
	until := strconv.FormatInt(now.Add(ticketLasts).Unix(), 10)
	return "/signin?ticket=" + until + "." + k.sign("ticket", until)
}

func (k Key) issued(ticket string, now time.Time) bool {
	until, signature, _ := strings.Cut(ticket, ".")
	seconds, err := strconv.ParseInt(until, 10, 64)
	return k != "" && err == nil && now.Unix() < seconds && same(signature, k.sign("ticket", until))
}

// Verdict is a Gate's answer.
type Verdict uint8

// The verdicts. A caller who is locked out is not told whether the key was right.
const (
	WrongKey Verdict = iota
	LockedOut
	Admitted
)

const (
	// GuessWindow is the time in which one address may try maxGuesses wrong keys.
	GuessWindow = time.Minute
	maxGuesses  = 10
	maxGuessers = 10_000
)

// Gate checks the admin key for the API and the dashboard, and keeps it from being guessed.
type Gate struct {
	key    Key
	logger *slog.Logger

	// mu is held from counting to comparing, so that parallel guesses gain nothing.
	mu       sync.Mutex
	guessers *simplelru.LRU[string, guesses]
}

// guesses are digests of the wrong keys from one address. Each counts once, so that a client
// which repeats an old key does not lock out the others behind its proxy.
type guesses struct {
	since time.Time
	tried [][sha256.Size]byte
}

// NewGate makes a gate that has seen no guesses.
func NewGate(key Key, logger *slog.Logger) *Gate {
	guessers, _ := simplelru.NewLRU[string, guesses](maxGuessers, nil) // It fails only for a size below one.
	return &Gate{key: key, logger: logger, guessers: guessers}
}

// CheckBearer checks a request's bearer token.
func (g *Gate) CheckBearer(r *http.Request, now time.Time) Verdict {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return WrongKey
	}
	return g.check(r, token, now)
}

func (g *Gate) check(r *http.Request, given string, now time.Time) Verdict {
	// Addresses are grouped as visitors are: IPv6 by its /64.
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // Callers with no address count as one.
	from := (&masu.Call{Visitor: peer.Addr()}).UserID()
	// Spaces come along when a key is pasted.
	verdict, newGuess := g.judge(from, strings.TrimSpace(given), now)
	if newGuess {
		g.logger.WarnContext(r.Context(), "a wrong admin key was tried", "from", r.RemoteAddr)
	}
	return verdict
}

func (g *Gate) judge(from, given string, now time.Time) (verdict Verdict, newGuess bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wrong, _ := g.guessers.Get(from)
	if now.Sub(wrong.since).Abs() >= GuessWindow {
		wrong = guesses{since: now}
	}
	switch digest := sha256.Sum256([]byte(given)); {
	case len(wrong.tried) >= maxGuesses:
		return LockedOut, false
	case g.key != "" && same(given, string(g.key)):
		return Admitted, false
	case slices.Contains(wrong.tried, digest):
		return WrongKey, false
	default:
		g.guessers.Add(from, guesses{wrong.since, append(wrong.tried, digest)})
		return WrongKey, true
	}
}
