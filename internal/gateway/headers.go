package gateway

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/masu/masu/internal/identity"
)

var (
	acceptGzip     = []string{"gzip"}
	acceptIdentity = []string{"identity"}
	jsonType       = []string{"application/json"}
	ownAgent       = []string{"masu"}
	noBuffering    = []string{"no"}
)

// describesHop is true of the headers that are about one connection, or one encoding of the body.
func describesHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer",
		"Transfer-Encoding", "Upgrade", "Expect", "Content-Length", "Content-Encoding", "Accept-Encoding", "Content-Md5":
		return true
	}
	return false
}

// forwards says whether a caller's header goes to the provider. An end user gets a short list,
// since other headers choose projects, capacity, caches and prices on the operator's account.
func forwards(name string, app bool) bool {
	switch name {
	case "Content-Type", "Accept", "User-Agent", "Anthropic-Version", "Anthropic-Beta", "Openai-Beta", "X-Goog-Api-Client":
		return true
	// Under the shared key, one user's idempotency key could fetch another's reply. The rest
	// would change which route is called, cut the usage out of the reply, or change the rate unseen.
	case "Idempotency-Key", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Goog-Fieldmask", "Range",
		"X-Vertex-Ai-Llm-Request-Type", "X-Vertex-Ai-Llm-Shared-Request-Type":
		return false
	}
	return app && !describesHop(name) && !identity.IsOwnHeader(name)
}

// relays says whether a provider's header goes to the caller. An end user gets a short list,
// since other headers tell of the operator's organisation, rate limits and costs.
func relays(name string, app bool) bool {
	switch name {
	case "Content-Type", "Content-Disposition", "Cache-Control", "Retry-After", "Retry-After-Ms", "X-Should-Retry", "X-Request-Id", "Request-Id":
		return true
	case "Set-Cookie", "Alt-Svc", "Strict-Transport-Security", "Location", "Ratelimit", "Ratelimit-Policy", "Vary", "Date", "Etag":
		return false
	}
	return app && !describesHop(name) && !strings.HasPrefix(name, "Masu-") && !strings.HasPrefix(name, "Access-Control-")
}

// upstreamHeader gives the headers that the provider is sent.
func (c *call) upstreamHeader(stream bool) http.Header {
	header := http.Header{"User-Agent": ownAgent}
	for name, values := range c.r.Header {
		if forwards(name, c.caller.App) {
			header[name] = values
		}
	}
	if c.request != nil {
		// The provider must read the body as masu did.
		header["Content-Type"] = jsonType
	}
	maps.Copy(header, c.up.header)
	// A decompressor for each open stream would double its memory.
	header["Accept-Encoding"] = acceptGzip
	if stream {
		header["Accept-Encoding"] = acceptIdentity
	}
	if c.up.SendUser && c.record.User != "" {
		header["Cf-Aig-Metadata"] = []string{withUserID(header.Get("Cf-Aig-Metadata"), c.record.User)}
	}
	return header
}

// withUserID adds the user to the operator's own metadata, if there is any.
func withUserID(metadata, user string) string {
	fields := map[string]any{}
	_ = json.Unmarshal([]byte(metadata), &fields) // Without it, the user stands alone.
	fields["userId"] = user
	encoded, _ := json.Marshal(fields, json.Deterministic(true)) // The limiter refuses a user that is not UTF-8.
	// Header values are read as Latin-1 by some servers, so only ASCII is safe.
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < utf8.RuneSelf {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

// relayHeader copies the provider's headers that the caller may see.
func (c *call) relayHeader(to, from http.Header) {
	for name, values := range from {
		if relays(name, c.caller.App) && !slices.ContainsFunc(values, c.up.revealsKey) {
			to[name] = values
		}
	}
}

func (up *upstream) revealsKey(text string) bool {
	return len(up.Key) >= 2*shortestSecret && strings.Contains(text, up.Key)
}
