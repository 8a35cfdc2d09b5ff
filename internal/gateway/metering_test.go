package gateway

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect/apis"
	"github.com/masu/masu/internal/mockprovider"
	"github.com/masu/masu/internal/reply"
)

func TestSmallCallCostsTheSameInEveryShape(t *testing.T) {
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			f := start(t, setup{})
			r := f.post(s.pathFor("m"), s.body("m", prompt, 600)).wantOK(t).wantText(t, "the mock.")
			equal(t, "Masu-Remaining", r.header.Get("Masu-Remaining"), "9")
			equal(t, "Masu-Output-Cap", r.header.Get("Masu-Output-Cap"), "")
			f.wantUsed(1, smallCall)
			equal(t, "spend", f.ended(1)[0].Spend, masu.Spend{Model: "m", Cost: smallCall, Tokens: 1500, OutputTokens: 500})
		})
	}
}

func TestEmbeddingsCostTheirInput(t *testing.T) {
	f := start(t, setup{})
	f.post("/openai/v1/embeddings", `{"model":"m","input":"text"}`).wantOK(t)
	f.post("/gemini/v1beta/models/m:embedContent", `{"content":{"parts":[{"text":"text"}]}}`).wantOK(t)
	f.wantUsed(2, *usd("0.002"))
}

func TestSettlementLandsBeforeTheEndOfTheReply(t *testing.T) {
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			f := start(t, setup{})
			slowly := func() { time.Sleep(30 * time.Millisecond) }
			f.store.beforeChange.Store(&slowly)
			stream := f.open(s.pathFor("m"), s.body("m", prompt, 600))
			readUntil(t, stream, s.last)
			f.wantUsed(1, smallCall)
		})
	}
}

func TestLongPlainReplyIsSettledBeforeItsLastByte(t *testing.T) {
	for _, size := range []int{largeRead - 1, largeRead, largeRead + 1, 2 * largeRead, 1 << 20} {
		whole := strings.Replace(smallReply, "word", strings.Repeat("w", size-len(smallReply)+len("word")), 1)
		f := start(t, setup{provider: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = io.WriteString(w, whole)
		})})
		slowly := func() { time.Sleep(30 * time.Millisecond) }
		f.store.beforeChange.Store(&slowly)
		got := make([]byte, size)
		_, err := io.ReadFull(f.open(chatPath, plainChat), got)
		must(t, err)
		f.wantUsed(1, smallCall)
		equal(t, "the reply is unchanged", string(got) == whole, true)
	}
}

func TestStreamIsMeteredWhetherOrNotTheCallerAsksForUsage(t *testing.T) {
	for options, shown := range map[string]bool{
		``: false, `"stream_options":null,`: false, `"stream_options":{"include_usage":false},`: false,
		`"stream_options":{"include_usage":null},`: false, `"stream_options":{"include_usage":true},`: true,
	} {
		f := start(t, setup{})
		r := f.post(chatPath, chatBody(`"stream":true,`+options)).wantOK(t)
		equal(t, options+" shows the usage chunk", strings.Contains(r.body, `"choices":[]`), shown)
		f.wantUsed(1, smallCall)
	}
}

func TestCompressedRepliesAreMeteredAndSentPlain(t *testing.T) {
	for name, c := range map[string]struct {
		status  int
		request string
		parts   []string
		cost    masu.Money
	}{
		"plain":  {200, plainChat, []string{smallReply}, smallCall},
		"stream": {200, chatBody(`"stream":true,"stream_options":{"include_usage":true},`), []string{wordEvent, usageEvent, doneEvent}, smallCall},
		"error":  {400, plainChat, []string{`{"error":{"message":"no"}}`}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, setup{provider: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", "gzip")
				w.WriteHeader(c.status)
				packer := gzip.NewWriter(w)
				defer packer.Close()
				for _, part := range c.parts {
					_, _ = io.WriteString(packer, part)
					_ = packer.Flush()
					_ = http.NewResponseController(w).Flush()
				}
			})})
			r := f.post(chatPath, c.request, "Accept-Encoding", "gzip, br").want(t, c.status, "")
			equal(t, "encoding", r.header.Get("Content-Encoding"), "")
			equal(t, "body", r.body, strings.Join(c.parts, ""))
			f.wantSpent(c.cost)
		})
	}
}

func TestStreamSplitAtAnyByteMetersTheSame(t *testing.T) {
	f := start(t, setup{plan: &masu.Plan{}, upstream: func(up *Upstream) { up.URL = "http://127.0.0.1:1" }})
	// A socket could join the two reads, but a pipe does not.
	var first, second string
	f.gateway.providers.Dial = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func(pieces ...string) {
			defer far.Close()
			_, _ = far.Read(make([]byte, 4096))
			for _, piece := range pieces {
				_, _ = io.WriteString(far, piece)
			}
		}("HTTP/1.1 200 OK\r\nContent-Type: "+sse+"\r\n\r\n", first, second)
		return near, nil
	}
	calls := 0
	for _, lineEnd := range []string{"\n", "\r\n"} {
		for _, ending := range []string{doneEvent, "data: [DONE]", ""} {
			stream := strings.ReplaceAll(": hello\n\n"+wordEvent+": still here\n"+usageEvent+ending, "\n", lineEnd)
			if ending == "" {
				stream = strings.TrimSpace(stream)
			}
			for cut := range len(stream) {
				first, second = stream[:cut], stream[cut:]
				w := httptest.NewRecorder()
				body := chatBody(`"stream":true,"stream_options":{"include_usage":true},`)
				f.gateway.ServeHTTP(w, f.request(http.MethodPost, chatPath, strings.NewReader(body)))
				if spend := f.records[calls].Spend; w.Body.String() != stream || spend.Cost != smallCall || spend.Estimated {
					t.Fatalf("split at %d of %q: charged %+v, relayed %q", cut, stream, spend, w.Body)
				}
				calls++
			}
		}
	}
}

func TestBillsFollowWhatEachProviderReports(t *testing.T) {
	for name, c := range map[string]struct{ path, reply, cost string }{
		"a dated variant":     {chatPath, `{"model":"m-2027-01-01",` + smallReply[1:], "0.003"},
		"an unwritable model": {chatPath, `{"model":"m\u0007",` + smallReply[1:], "0.003"},
		"reasoning": {chatPath, `{"choices":[{"message":{"content":"word"}}],"usage":{"prompt_tokens":1000,"completion_tokens":1000,
			"completion_tokens_details":{"reasoning_tokens":800}}}`, "0.005"},
		"thinking": {"/gemini/v1beta/models/m:generateContent", `{"candidates":[{"content":{"parts":[{"text":"word"}]},"finishReason":"STOP"}],
			"usageMetadata":{"promptTokenCount":1000,"candidatesTokenCount":200,"thoughtsTokenCount":800}}`, "0.005"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, setup{provider: scripted("application/json", c.reply)})
			f.post(c.path, plainChat).wantOK(t)
			f.wantUsed(1, *usd(c.cost))
		})
	}
}

func TestLongPromptIsHeldAndBilledAtTheLongRate(t *testing.T) {
	f := start(t, setup{provider: scripted("application/json",
		`{"type":"message","content":[],"stop_reason":"max_tokens","usage":{"input_tokens":200000,"cache_creation_input_tokens":50000,"output_tokens":0}}`)})
	f.post("/anthropic/v1/messages", `{"model":"m","max_tokens":1,"messages":[{"role":"user","content":[
		{"type":"text","cache_control":{"type":"ephemeral"},"text":"`+strings.Repeat("x", 250_000)+`"}]}]}`).wantOK(t)
	f.wantUsed(1, *usd("0.525"))
	if held := f.ended(1)[0].Held; held < *usd("0.525") {
		t.Errorf("held only $%s", held)
	}
}

func TestNegativeUsageNeverLowersSpend(t *testing.T) {
	f := start(t, setup{provider: scripted("application/json", strings.NewReplacer("1000", "-1000", "500", "-500").Replace(smallReply))})
	f.post(chatPath, plainChat).wantOK(t)
	if spend := f.ended(1)[0].Spend; spend.Cost <= 0 || !spend.Estimated {
		t.Errorf("charged %+v", spend)
	}
}

func TestErrorTextIsNotChargedAsOutput(t *testing.T) {
	huge := `data: {"error":{"message":"` + strings.Repeat("e", 1<<20) + "\"}}\n\n"
	f := start(t, setup{provider: scripted(sse, strings.Repeat(wordEvent, 10), huge)})
	f.post(chatPath, strings.Replace(chatBody(`"stream":true,"max_tokens":900,`), prompt, strings.Repeat("word", 975), 1)).wantOK(t)
	record := f.ended(1)[0]
	if cost := record.Spend.Cost; !record.Spend.Estimated || cost < *usd("0.00100") || cost > *usd("0.00108") || cost > record.Held {
		t.Errorf("charged %+v of $%s held, want an estimate near $0.00104", record.Spend, record.Held)
	}
	f.wantUsed(1, record.Spend.Cost)
}

func TestUnansweredCallsAreRefunded(t *testing.T) {
	failing := func(status int) setup {
		return setup{answer: func(*mockprovider.Request) mockprovider.Answer { return mockprovider.Answer{Status: status} }}
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	for name, c := range map[string]struct {
		setup
		status int
		code   masu.Code
	}{
		"400":                 {failing(400), 400, ""},
		"429":                 {failing(429), 429, ""},
		"500":                 {failing(500), 500, ""},
		"connection refused":  {setup{upstream: func(up *Upstream) { up.URL = closed.URL }}, 502, reply.UpstreamFailed},
		"redirect":            {setup{provider: http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect)}, 502, reply.UpstreamFailed},
		"an error inside 200": {setup{provider: scripted("application/json", `{"error":{"message":"overloaded"}}`)}, 200, ""},
		"silence":             {setup{answer: newGate().stall, upstream: func(up *Upstream) { up.IdleTimeout = 50 * time.Millisecond }}, 504, reply.UpstreamTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.setup)
			r := f.post(chatPath, plainChat).want(t, c.status, c.code)
			equal(t, "Masu-Remaining", r.header.Get("Masu-Remaining"), "10")
			equal(t, "Location", r.header.Get("Location"), "")
			f.wantUsed(0, 0)
			if f.reached.Load() > 1 {
				t.Errorf("the provider was called %d times", f.reached.Load())
			}
		})
	}
}

func TestPanicBeforeDispatchIsRefunded(t *testing.T) {
	f := start(t, setup{})
	f.gateway.providers.Dial = func(context.Context, string, string) (net.Conn, error) { panic("injected") }
	f.post(chatPath, plainChat).want(t, 500, reply.InternalError)
	f.wantUsed(0, 0)
	equal(t, "the panic is logged", strings.Contains(f.log(), "injected"), true)
}

func TestOnlyTheAnsweredAttemptIsCounted(t *testing.T) {
	var attempts atomic.Int64
	f := start(t, setup{answer: func(*mockprovider.Request) mockprovider.Answer {
		if attempts.Add(1) < 3 {
			return mockprovider.Answer{Status: 500}
		}
		return mockprovider.Small()
	}})
	for _, status := range []int{500, 500, 200} {
		f.post(chatPath, plainChat).want(t, status, "")
	}
	f.wantUsed(1, smallCall)
}

func TestCountAcceptedKeepsAFailedRequest(t *testing.T) {
	accepted := tenADay
	accepted.CountAccepted = true
	f := start(t, setup{
		plan:   &masu.Plan{Limits: []masu.Limit{accepted, dollarAMonth}},
		answer: func(*mockprovider.Request) mockprovider.Answer { return mockprovider.Answer{Status: 500} },
	})
	f.post(chatPath, plainChat).want(t, 500, "")
	f.wantUsed(1, 0)
}

func breaksAfter(contentType, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scripted(contentType, text)(w, r)
		panic(http.ErrAbortHandler)
	}
}

func TestBrokenReplyNeverLooksWhole(t *testing.T) {
	for name, c := range map[string]struct {
		request  string
		provider http.Handler
		status   int
	}{
		"stream":      {streamedChat, breaksAfter(sse, wordEvent), 200},
		"short plain": {plainChat, breaksAfter("application/json", smallReply[:42]), 502},
		"long plain":  {plainChat, breaksAfter("application/json", smallReply[:35]+strings.Repeat("w", 100_000)), 200},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, setup{provider: c.provider})
			r := f.post(chatPath, c.request)
			equal(t, "status", r.status, c.status)
			equal(t, "the caller's read failed", r.err != nil, c.status == 200)
			record := f.ended(1)[0]
			if !record.Broken || !record.Spend.Estimated || record.Spend.Cost <= 0 || record.Spend.Cost > record.Held {
				t.Errorf("recorded %+v", record)
			}
			f.wantUsed(1, record.Spend.Cost)
		})
	}
}

func TestStoreOutageAdmitsNothing(t *testing.T) {
	f := start(t, setup{})
	f.store.down.Store(true)
	f.post(chatPath, plainChat).want(t, 503, "store_unavailable")
	equal(t, "calls to the provider", f.reached.Load(), 0)
	equal(t, "the cause is logged", strings.Contains(f.log(), errStoreDown.Error()), true)
}

func TestFailedSettlementLandsLater(t *testing.T) {
	var f *fixture
	f = start(t, setup{answer: func(*mockprovider.Request) mockprovider.Answer {
		f.store.down.Store(true)
		return mockprovider.Small()
	}})
	f.post(chatPath, plainChat).wantOK(t)
	f.store.down.Store(false)
	must(t, f.limiter.Tend(t.Context()))
	f.wantUsed(1, smallCall)
}

func TestGeminisLastEventWaitsForTheEndOfTheBody(t *testing.T) {
	const finished = `{"candidates":[{"content":{"parts":[{"text":"%s"}]},"finishReason":"STOP"}]}`
	const usage = `{"usageMetadata":{"promptTokenCount":1000,"candidatesTokenCount":500}}`
	first, last := fmt.Sprintf(finished, "first"), fmt.Sprintf(finished, "last")
	for _, reads := range [][]string{
		{"[" + first, ",\r\n", last, ",", usage, "]", "\n"},
		{"data: " + first + "\n\n", "data: " + last, "\n", "\n", ": ping\n\n", "data: " + usage + "\n\n"},
	} {
		route, err := apis.New("gemini", "google")
		must(t, err)
		request, err := route.Route(http.MethodPost, "/v1beta/models/m:streamGenerateContent", "").Scan([]byte(`{}`))
		must(t, err)
		sent := httptest.NewRecorder()
		c := &call{g: new(Gateway), settings: new(settings), w: sent, request: request, meter: request.Meter()}
		var closing closingEvent
		for _, read := range reads {
			c.writeUnlessLast(c.meter.Feed([]byte(read)), &closing)
		}
		if got := sent.Body.String(); !strings.Contains(got, first) || strings.Contains(got, "last") {
			t.Errorf("before the settlement, the caller had %q", got)
		}
		equal(t, "the whole stream", sent.Body.String()+string(closing.bytes), strings.Join(reads, ""))
	}
}
