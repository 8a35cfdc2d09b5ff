package apis_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/dialect/apis"
	"github.com/masu/masu/price"
)

var now = time.Date(2026, 10, 15, 12, 0, 0, 0, time.UTC)

// target is a route at a provider.
type target struct{ api, provider, path string }

var (
	chatAPI       = target{"openai", "openai", "/v1/chat/completions"}
	responsesAPI  = target{"openai", "openai", "/v1/responses"}
	embeddingsAPI = target{"openai", "openai", "/v1/embeddings"}
	messagesAPI   = target{"anthropic", "anthropic", "/v1/messages"}
	geminiAPI     = target{"gemini", "google", "/v1beta/models/m:generateContent"}
	geminiStream  = target{"gemini", "google", "/v1beta/models/m:streamGenerateContent"}
	geminiEmbed   = target{"gemini", "google", "/v1beta/models/m:batchEmbedContents"}

	everyTarget = []target{chatAPI, responsesAPI, embeddingsAPI, messagesAPI, geminiAPI, geminiEmbed}
)

func chatAt(provider string) target { return target{"openai", provider, chatAPI.path} }

func geminiModel(model string) target {
	return target{"gemini", "google", "/v1beta/models/" + model + ":generateContent"}
}

func (to target) route(tb testing.TB) dialect.Route {
	tb.Helper()
	upstream, err := apis.New(to.api, to.provider)
	if err != nil {
		tb.Fatal(err)
	}
	path, query, _ := strings.Cut(to.path, "?")
	route := upstream.Route("POST", path, query)
	if route.Kind != dialect.Metered {
		tb.Fatalf("%s is not metered", to.path)
	}
	return route
}

func (to target) scan(tb testing.TB, body string) *dialect.Request {
	tb.Helper()
	request, err := to.route(tb).Scan([]byte(body))
	if err != nil {
		tb.Fatalf("%.200s: %v", body, err)
	}
	return request
}

// catalogue adds the model m: a million tokens cost $1 in, $4 out, $0.10 read from the cache and
// $1.25 written to it ($2 for an hour), and input costs double above 200,000 tokens.
var catalogue = func() *price.Catalogue {
	cents := func(n masu.Money) *masu.Money { return new(n * masu.Cent) }
	with, err := price.Builtin().With(map[string]price.Override{"m": {
		Input: cents(100), Output: cents(400), CacheRead: cents(10), CacheWrite: cents(125), CacheWrite1h: cents(200),
		ContextWindow: 1_000_000, MaxOutputTokens: 64_000,
		LongContext: &price.Override{
			Above: 200_000, Input: cents(200), Output: cents(400), CacheRead: cents(20), CacheWrite: cents(250), CacheWrite1h: cents(400),
		},
	}})
	if err != nil {
		panic(err)
	}
	return with
}()

func (to target) model(request *dialect.Request) *price.Model {
	return catalogue.Lookup(to.provider, request.Model)
}

func (to target) bound(request *dialect.Request) dialect.Bound {
	return request.Bound(to.model(request), nil, now)
}

// tightest takes every step toward a smaller bound.
func (to target) tightest(request *dialect.Request, count dialect.Counter) dialect.Bound {
	for more := true; more; {
		more = request.Tighten(count)
	}
	return to.bound(request)
}

// meter feeds the chunks to a meter, and gives what it relays and what it finds.
func meter(request *dialect.Request, chunks ...string) (string, *dialect.Reply) {
	return feed(request.Meter(), chunks...)
}

func feed(m *dialect.Meter, chunks ...string) (string, *dialect.Reply) {
	var relayed bytes.Buffer
	for _, chunk := range chunks {
		buffer := []byte(chunk)
		relayed.Write(m.Feed(buffer))
		clear(buffer)
	}
	rest, reply := m.Close()
	relayed.Write(rest)
	return relayed.String(), reply
}

func bytewise(text string) []string {
	chunks := make([]string, len(text))
	for i := range len(text) {
		chunks[i] = text[i : i+1]
	}
	return chunks
}

func sse(events ...string) string {
	return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"
}

func text(body dialect.Body) string {
	return string(slices.Concat(body...))
}

func sameJSON(a, b string) bool {
	var x, y any
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
}

func encode(file []byte) string { return base64.StdEncoding.EncodeToString(file) }

// prompt gives a request with one text, which must need no escapes.
func (to target) prompt(model, words string) string {
	switch {
	case to == responsesAPI || to == embeddingsAPI:
		return fmt.Sprintf(`{"model":%q,"input":"%s"}`, model, words)
	case to == geminiEmbed:
		return fmt.Sprintf(`{"requests":[{"model":"models/m","content":{"parts":[{"text":"%s"}]}}]}`, words)
	case to.api == "gemini":
		return fmt.Sprintf(`{"contents":[{"role":"user","parts":[{"text":"%s"}]}]}`, words)
	}
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"%s"}]}`, model, words)
}

const (
	chatUsage      = `"usage":{"prompt_tokens":1000,"completion_tokens":500,"total_tokens":1500}`
	responsesUsage = `"usage":{"input_tokens":1000,"output_tokens":500,"total_tokens":1500}`
	geminiUsage    = `"usageMetadata":{"promptTokenCount":1000,"candidatesTokenCount":500}`
	// tricky is text that looks like the things that a meter looks for.
	tricky = `こんにちは \"usage\":{\"prompt_tokens\":9} \\\" data: [DONE] }\\`

	chatEvent      = `{"id":"c1","object":"chat.completion.chunk","model":"m","choices":[{"index":0,"delta":{"content":"` + tricky + `"},"finish_reason":null}],"usage":null}`
	responsesEvent = `{"type":"response.output_text.delta","item_id":"msg_1","output_index":0,"delta":"` + tricky + `"}`
	messagesStart  = `{"type":"message_start","message":{"model":"m","usage":{"input_tokens":1000,"output_tokens":1}}}`
	messagesEvent  = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + tricky + `"}}`
	geminiEvent    = `{"candidates":[{"content":{"parts":[{"text":"` + tricky + `"}]}}],"usageMetadata":{"promptTokenCount":1200,"candidatesTokenCount":3}}`
	geminiLast     = `{"candidates":[{"content":{"parts":[{"text":"."}]},"finishReason":"STOP"}],` + geminiUsage + `}`
)

// smallCalls are replies with 1,000 tokens in and 500 out, which cost $0.003.
var smallCalls = []struct {
	name  string
	to    target
	event string // an ordinary event, if the reply is a stream of them
	reply string
}{
	{"chat", chatAPI, "", "\n  " + `{"model":"m-2026-01-01","choices":[{"message":{"content":"` + tricky + `"}}],` + chatUsage + `}`},
	{"chat stream", chatAPI, chatEvent, sse(chatEvent, `{"choices":[],`+chatUsage+`}`, "[DONE]")},
	{"responses", responsesAPI, "", `{"id":"resp_1","error":null,"output":[{"content":[{"text":"` + tricky + `"}]}],` + responsesUsage + `}`},
	{"responses stream", responsesAPI, responsesEvent, sse(`{"type":"response.created","response":{"id":"resp_1","usage":null}}`, responsesEvent,
		`{"type":"response.incomplete","response":{"id":"resp_1","status":"incomplete",`+responsesUsage+`}}`)},
	{"messages", messagesAPI, "", `{"content":[{"type":"text","text":"` + tricky + `"}],"usage":{"input_tokens":1000,"output_tokens":500}}`},
	{"messages stream", messagesAPI, messagesEvent, "event: message_start\n" + sse(messagesStart, messagesEvent,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":500}}`, `{"type":"message_stop"}`)},
	{"gemini", geminiAPI, "", geminiLast},
	{"gemini stream", geminiStream, geminiEvent, sse(geminiEvent, geminiLast)},
	{"gemini array", geminiStream, "", "[" + geminiEvent + "\n,\n" + geminiLast + "\n]"},
}
