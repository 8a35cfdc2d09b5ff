package gateway

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/api"
	"github.com/masu/masu/internal/mockprovider"
)

// burst sends n calls at once to a provider that answers none until every call has been judged.
func burst(t *testing.T, s setup, n int, body string, answer mockprovider.Answer) (f *fixture, passed int64) {
	var judged, ok atomic.Int64
	all := newGate()
	judge := func() {
		if judged.Add(1) == int64(n) {
			all.open()
		}
	}
	s.answer = func(r *mockprovider.Request) mockprovider.Answer {
		judge()
		all.wait(r.HTTP)
		return answer
	}
	f = start(t, s)
	together(n, func(int) {
		switch r := f.post(chatPath, body); r.status {
		case http.StatusOK:
			ok.Add(1)
		case http.StatusTooManyRequests:
			judge()
		default:
			t.Errorf("got %d %v: %s", r.status, r.err, r.body)
			all.open()
		}
	})
	equal(t, "calls to the provider", f.reached.Load(), ok.Load())
	return f, ok.Load()
}

func TestOfFiveHundredCallsAtOnceExactlyTenPass(t *testing.T) {
	f, passed := burst(t, setup{}, 500, plainChat, mockprovider.Small())
	equal(t, "passed", passed, 10)
	f.wantUsed(10, 10*smallCall)
}

func TestOfTwoHundredDimeCallsAtOnceExactlyTenPass(t *testing.T) {
	body := shapes[0].body("dime", prompt, 1000)
	s := setup{plan: onlyMoney(), limiter: masu.Options{Wait: 20 * time.Millisecond}}
	f, passed := burst(t, s, 200, body, mockprovider.Answer{Pieces: []string{"word"}, Input: 10, Output: 1000})
	equal(t, "passed", passed, 10)
	f.wantSpent(masu.Dollar)
}

func TestEightUncappedCallsAtOnceAllGetRoom(t *testing.T) {
	f, passed := burst(t, setup{}, 8, plainChat, mockprovider.Answer{Pieces: []string{"word"}, Input: 1000, Output: 4096})
	equal(t, "passed", passed, 8)
	// The provider cuts its output to the cap.
	f.wantUsed(8, 8*(1000+4*4096)*1000)
}

// greedy is a provider that uses all that it is allowed: a token for each byte, and the whole cap. It keeps its own bill for m.
func greedy(t *testing.T, bill *atomic.Int64) func(*mockprovider.Request) mockprovider.Answer {
	return func(r *mockprovider.Request) mockprovider.Answer {
		answer := mockprovider.Answer{Pieces: []string{"a", "b"}, Input: int64(len(r.Body)), Output: r.Cap * r.Choices}
		if r.Cap == 0 && r.API != mockprovider.Embeddings && r.API != mockprovider.Embed {
			t.Errorf("a call has no cap: %.200s", r.Body)
		}
		bill.Add(1000 * (answer.Input + 4*answer.Output))
		return answer
	}
}

func greedyProvider(t *testing.T, bill *atomic.Int64) http.Handler {
	return &mockprovider.Provider{Answer: greedy(t, bill), Count: func(r *mockprovider.Request) int64 { return int64(len(r.Body)) + 100 }}
}

func randomCall(random *rand.Rand) (path, body string) {
	text := strings.Repeat([]string{"x", "升"}[random.IntN(2)], 1<<random.IntN(15))
	switch random.IntN(12) {
	case 0:
		return "/openai/v1/embeddings", `{"model":"m","input":"` + strings.Repeat("x", len(text)) + `"}`
	case 1:
		return "/gemini/v1beta/models/m:embedContent", `{"content":{"parts":[{"text":"` + strings.Repeat("x", len(text)) + `"}]}}`
	case 2:
		return chatPath, chatBody(fmt.Sprintf(`"n":%d,`, 2+random.IntN(7)))
	case 3:
		return shapes[6].pathFor("m"), fmt.Sprintf(`{"contents":[],"generation_config":{"candidate_count":%d}}`, 2+random.IntN(7))
	}
	s := shapes[random.IntN(len(shapes))]
	return s.pathFor("m"), s.body("m", text, []int{0, 16, 500, 9000, 64_000}[random.IntN(5)])
}

func TestRandomMixesNeverPassTheBudget(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var bill atomic.Int64
			f := start(t, setup{plan: onlyMoney(), provider: greedyProvider(t, &bill), limiter: masu.Options{Wait: 10 * time.Millisecond}})
			together(16, func(worker int) {
				random := rand.New(rand.NewPCG(seed, uint64(worker)))
				for range 12 {
					if r := f.post(randomCall(random)); r.err != nil || (r.status != http.StatusOK && r.status != http.StatusTooManyRequests) {
						t.Errorf("got %d %v: %s", r.status, r.err, r.body)
					}
				}
			})
			if billed := masu.Money(bill.Load()); billed > masu.Dollar || billed < 90*masu.Cent {
				t.Errorf("the provider billed $%s, want just under $1", billed)
			}
			f.wantSpent(masu.Money(bill.Load()))
		})
	}
}

func TestSmallCallsSpendNinetyNinePercent(t *testing.T) {
	for _, s := range shapes {
		for _, outputCap := range []int{0, 2000} {
			var bill atomic.Int64
			f := start(t, setup{plan: onlyMoney(), provider: greedyProvider(t, &bill)})
			r := result{status: http.StatusOK}
			for r.status == http.StatusOK {
				r = f.post(s.pathFor("m"), s.body("m", prompt, outputCap))
			}
			r.want(t, 429, masu.LimitReached)
			if billed := masu.Money(bill.Load()); billed > masu.Dollar || billed < 99*masu.Cent {
				t.Errorf("%s with a cap of %d: the provider billed $%s", s.name, outputCap, billed)
			}
			f.wantSpent(masu.Money(bill.Load()))
		}
	}
}

var photo = sync.OnceValue(func() string {
	picture := image.NewNRGBA(image.Rect(0, 0, 800, 600))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	var file bytes.Buffer
	_ = png.Encode(&file, picture)
	return base64.StdEncoding.EncodeToString(file.Bytes())
})

func TestFreshUserCanSendALongPromptOrAPhoto(t *testing.T) {
	long := strings.Repeat("The quick brown fox jumps over the lazy dog. ", 400_000/45)
	for name, c := range map[string]struct{ path, body string }{
		"OpenAI prompt":    {chatPath, shapes[0].body("gpt-4o", long, 0)},
		"Anthropic prompt": {shapes[4].path, shapes[4].body("claude-sonnet-4-5", long, 1024)},
		"Gemini prompt":    {shapes[6].pathFor("gemini-2.5-pro"), shapes[6].body("", long, 0)},
		"OpenAI photo":     {chatPath, `{"model":"gpt-4o","messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + photo() + `"}}]}]}`},
		"Gemini photo":     {shapes[6].pathFor("gemini-2.5-pro"), `{"contents":[{"parts":[{"inline_data":{"mime_type":"image/png","data":"` + photo() + `"}}]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, setup{provider: &mockprovider.Provider{Count: func(r *mockprovider.Request) int64 {
				equal(t, "the counting route has the key", strings.Contains(fmt.Sprint(r.HTTP.Header), providerKey), true)
				return int64(len(r.Body) / 4)
			}}})
			f.post(c.path, c.body).wantOK(t)
		})
	}
}

func TestInlineImageIsNotHeldAsText(t *testing.T) {
	picture := `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + photo() + `"}}`
	for _, part := range []string{picture, `{"type":"tool_result","tool_use_id":"t1","content":[` + picture + `]}`} {
		f := start(t, setup{})
		f.spend(90 * masu.Cent)
		f.post("/anthropic/v1/messages", `{"model":"m","max_tokens":500,"messages":[{"role":"user","content":[`+part+`]}]}`).wantOK(t)
	}
}

func TestCapIsLoweredToWhatIsLeft(t *testing.T) {
	var sent atomic.Int64
	f := start(t, setup{answer: func(r *mockprovider.Request) mockprovider.Answer {
		sent.Store(r.Cap)
		return mockprovider.Small()
	}})
	f.spend(95 * masu.Cent)
	r := f.post(chatPath, chatBody(`"max_tokens":64000,`)).wantOK(t)
	if sent.Load() < 4096 || sent.Load() > 12_250 {
		t.Errorf("the provider got a cap of %d", sent.Load())
	}
	equal(t, "Masu-Output-Cap", r.header.Get("Masu-Output-Cap"), fmt.Sprint(sent.Load()))
}

func TestPlanThatRefusesShorteningStatesTheNeedOnlyToTheApp(t *testing.T) {
	f := start(t, setup{plan: &masu.Plan{Limits: []masu.Limit{dollarAMonth}, RefuseShortening: true}})
	f.spend(95 * masu.Cent)
	body := chatBody(`"max_tokens":64000,`)
	f.post(chatPath, body).want(t, 429, masu.LimitReached).wantText(t, "It needs $0.25")
	if r := f.post(chatPath, body, as("u1")...).want(t, 429, masu.LimitReached); strings.Contains(r.body, "$") {
		t.Errorf("an end user was told %s", r.body)
	}
}

func TestRefusalCausedByRunningCallsIsRetryable(t *testing.T) {
	stalled := newGate()
	f := start(t, setup{answer: stalled.stall, limiter: masu.Options{Wait: 10 * time.Millisecond}})
	body := shapes[1].body("dime", prompt, 9000)
	readUntil(t, f.open(chatPath, body), "Hello")
	r := f.post(chatPath, body).want(t, 429, masu.LimitBusy)
	equal(t, "X-Should-Retry", r.header.Get("X-Should-Retry"), "true")
}

func TestCallsWithNoPriceOrNoBoundAreRefused(t *testing.T) {
	f := start(t, setup{})
	f.post(chatPath, shapes[0].body("nobody-knows-me", prompt, 0)).want(t, 400, masu.UnpricedModel)
	f.post("/openai/v1/responses", `{"model":"m","input":"x","tools":[{"type":"web_search"}]}`).want(t, 400, masu.UnboundedCost)
	f.post("/openai/v1/responses", `{"model":"m","input":"x","background":true}`).want(t, 400, masu.UnboundedCost)
	equal(t, "calls to the provider", f.reached.Load(), 0)
	f.wantUsed(0, 0)
}

func TestModelPricedAtZeroWorksOnceTheMoneyIsGone(t *testing.T) {
	f := start(t, setup{})
	f.spend(masu.Dollar)
	f.post(chatPath, plainChat).want(t, 429, masu.LimitReached)
	f.post(chatPath, shapes[0].body("gratis", prompt, 0)).wantOK(t)
	f.wantUsed(2, masu.Dollar)
}

func TestFallbackModelIsSentNamedAndCharged(t *testing.T) {
	noDimes := masu.Limit{Name: "dear", Unit: masu.Requests, Amount: 0, Per: masu.PerDay, When: map[string][]string{"model": {"dime"}}}
	for _, s := range shapes {
		f := start(t, setup{
			plan: &masu.Plan{Limits: []masu.Limit{noDimes, dollarAMonth}, Fallbacks: []masu.Fallback{{From: "dime", To: "m"}}},
			answer: func(r *mockprovider.Request) mockprovider.Answer {
				equal(t, s.name+": the model sent", r.Model, "m")
				return mockprovider.Small()
			},
		})
		r := f.post(s.pathFor("dime"), s.body("dime", prompt, 0)).wantOK(t)
		equal(t, "Masu-Model", r.header.Get("Masu-Model"), "m")
		f.wantSpent(smallCall)
	}
}

func TestUserInTheBodyIsNeverTheIdentity(t *testing.T) {
	f := start(t, setup{})
	for i := range 10 {
		f.post(chatPath, chatBody(fmt.Sprintf(`"user":"session-%d",`, i))).wantOK(t)
	}
	f.post(chatPath, chatBody(`"user":"one more",`)).want(t, 429, masu.LimitReached)
	f.wantUsed(10, 10*smallCall)
}

func TestEveryAPIAndTheDecisionAPIShareTheCounters(t *testing.T) {
	f := start(t, setup{})
	decisions := api.New(api.Options{Limiter: f.limiter, Identity: f.settings.Identity, Prices: f.settings.Prices})
	consume := func() int {
		w := httptest.NewRecorder()
		decisions.ServeHTTP(w, f.request(http.MethodPost, "/v1/consume", strings.NewReader(`{"user":"u1"}`)))
		return w.Code
	}
	for _, s := range shapes[:6] {
		f.post(s.path, s.body("m", prompt, 500)).wantOK(t)
	}
	for range 4 {
		equal(t, "consume", consume(), 200)
	}
	equal(t, "the eleventh consume", consume(), 429)
	f.post(chatPath, plainChat).want(t, 429, masu.LimitReached)
	f.wantUsed(10, 6*smallCall)
}

func TestEveryKindOfCallerIsRefusedTheEleventhCall(t *testing.T) {
	for user, headers := range map[string][]string{
		"u1":                  nil,
		"u2":                  {"Masu-User", "", "cf-aig-metadata", `{"userId":"u2"}`},
		"u3":                  as("u3"),
		"(visitor) 127.0.0.1": {"Authorization", "", "Masu-User", ""},
	} {
		f := start(t, setup{})
		for range 10 {
			f.post(chatPath, plainChat, headers...).wantOK(t)
		}
		f.post(chatPath, plainChat, headers...).want(t, 429, masu.LimitReached)
		equal(t, "the recorded user", f.ended(11)[10].User, user)
	}
}

func TestRefusalHasTheShapeOfItsAPIAndTheCallersLanguage(t *testing.T) {
	f := start(t, setup{plan: &masu.Plan{Limits: []masu.Limit{dollarAMonth}, UpgradeURL: "https://example.com/plans"}})
	f.spend(masu.Dollar)
	for i, mark := range map[int]string{0: `"type":"rate_limit_error"`, 5: `{"type":"error",`, 7: `"status":"RESOURCE_EXHAUSTED"`} {
		r := f.post(shapes[i].pathFor("m"), shapes[i].body("m", prompt, 500), "Accept-Language", "ja").want(t, 429, masu.LimitReached)
		for _, text := range []string{mark, `"limit":"monthly"`, `"resets_at":"2027-02-01T00:00:00Z"`, "2027年2月1日", "https://example.com/plans"} {
			r.wantText(t, text)
		}
		equal(t, "X-Should-Retry", r.header.Get("X-Should-Retry"), "false")
		equal(t, "Retry-After", r.header.Get("Retry-After"), fmt.Sprint((16*24+12)*3600))
	}
}

func TestSDKThatRetriesInVainIsNotKeptWaiting(t *testing.T) {
	const vercel = "ai/6.0.0 ai-sdk/provider-utils/4.0.0 runtime/node.js/22"
	f := start(t, setup{})
	f.spend(masu.Dollar)
	for agent, delay := range map[string]string{vercel: "0", "OpenAI/JS 6.0.0": ""} {
		r := f.post(chatPath, plainChat, "User-Agent", agent).want(t, 429, masu.LimitReached)
		equal(t, agent, r.header.Get("Retry-After-Ms"), delay)
	}
	f.store.down.Store(true)
	r := f.post(chatPath, plainChat, "User-Agent", vercel).want(t, 503, "store_unavailable")
	equal(t, "a retry that can help is hurried", r.header.Get("Retry-After-Ms"), "")
}

func TestFreshUserNeedsNoCountingRoute(t *testing.T) {
	const pdf = "%PDF-1.4\n1 0 obj<</Type/Pages/Kids[2 0 R]/Count 1>>endobj\n2 0 obj<</Type/Page>>endobj\n%%EOF"
	const sentence = "Each user of the application has a plan, and can see how much of it is left. "
	english := strings.Repeat(sentence, 400<<10/len(sentence))
	japanese := strings.Repeat("今日はいい天気ですね。", 400<<10/33)
	withFile := func(shape shape, part string) string {
		return strings.NewReplacer(`"TEXT"`, "["+part+"]", `{"text":"TEXT"}`, part).Replace(shape.body("m", "TEXT", 500))
	}
	chat, messages, gemini := shapes[0], shapes[4], shapes[6]
	calls := [][2]string{{messages.path, messages.body("claude-sonnet-4-6", english, 1024)}}
	for _, shape := range shapes {
		calls = append(calls, [2]string{shape.pathFor("m"), shape.body("m", english, 0)}, [2]string{shape.pathFor("m"), shape.body("m", japanese, 500)})
	}
	document := base64.StdEncoding.EncodeToString([]byte(pdf))
	calls = append(calls,
		[2]string{chat.path, withFile(chat, `{"type":"image_url","image_url":{"url":"data:image/png;base64,`+photo()+`"}}`)},
		[2]string{chat.path, withFile(chat, `{"type":"file","file":{"file_data":"data:application/pdf;base64,`+document+`"}}`)},
		[2]string{messages.path, withFile(messages, `{"type":"document","source":{"type":"base64","data":"`+document+`"}}`)},
		[2]string{gemini.pathFor("m"), withFile(gemini, `{"inlineData":{"mimeType":"application/pdf","data":"`+document+`"}}`)})

	f := start(t, setup{provider: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(strings.ToLower(r.URL.Path), "tokens") {
			http.NotFound(w, r)
		} else {
			new(mockprovider.Provider).ServeHTTP(w, r)
		}
	})})
	for i, call := range calls {
		if r := f.post(call[0], call[1], "Masu-User", fmt.Sprint("user-", i)); r.status != http.StatusOK {
			t.Errorf("%s %.150s: got %d %s", call[0], call[1], r.status, r.body)
		}
	}
}
