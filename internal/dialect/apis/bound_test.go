package apis_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"sort"
	"strings"
	"testing"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
)

const smallPDF = "%PDF-1.4\n1 0 obj<</Type/Pages/Kids[2 0 R]/Count 1>>endobj\n2 0 obj<</Type/Page>>endobj\n" +
	"3 0 obj<</Length 16>>stream\nBT (Hello) Tj ET\nendstream endobj\n%%EOF"

// counts answers any counting call with a number of tokens, and keeps the call.
func counts(tokens int, path, body *string) dialect.Counter {
	return func(to string, pieces dialect.Body) (int, []byte, error) {
		*path, *body = to, text(pieces)
		return 200, fmt.Appendf(nil, `{"input_tokens":%d,"totalTokens":%[1]d}`, tokens), nil
	}
}

// largest gives the largest cap whose hold fits both amounts, and whether there is one.
func largest(b dialect.Bound, money masu.Money, tokens int64) (outputCap int64, fits bool) {
	fitting := int64(sort.Search(int(b.Max-b.Min)+1, func(i int) bool {
		return b.Cost(b.Min+int64(i)) > money || b.Tokens(b.Min+int64(i)) > tokens
	}))
	return b.Min + max(fitting-1, 0), fitting > 0
}

func TestTheCapIsWhatTheMoneyBuys(t *testing.T) {
	bound := chatAPI.bound(chatAPI.scan(t, `{"model":"m","max_tokens":64000,"n":2}`))
	outputCap, fits := largest(bound, 5*masu.Cent, masu.MaxLimit)
	if !fits || outputCap > 12_250/2 || bound.Cost(outputCap) > 5*masu.Cent || bound.Cost(outputCap+1) <= 5*masu.Cent {
		t.Errorf("five cents buy a cap of %d, which holds %s", outputCap, bound.Cost(outputCap))
	}
	if outputCap, _ = largest(bound, masu.Dollar, bound.Input+1000); outputCap != 500 {
		t.Errorf("1,000 tokens buy two answers of %d", outputCap)
	}
	if _, fits = largest(bound, masu.Nanodollar, masu.MaxLimit); fits {
		t.Error("a nanodollar buys a call")
	}
}

func TestEightUncappedCallsShareADollar(t *testing.T) {
	bound := chatAPI.bound(chatAPI.scan(t, chatAPI.prompt("m", strings.Repeat("word ", 1000))))
	if outputCap, _ := largest(bound, masu.Dollar/8, masu.MaxLimit); outputCap < 4096 {
		t.Errorf("each gets %d tokens", outputCap)
	}
}

func TestCapsThatMasuWritesAreValid(t *testing.T) {
	for _, c := range []struct {
		to          target
		body        string
		least, most int64
	}{
		{chatAPI, `{"model":"m"}`, 1, 64_000},
		{chatAPI, `{"model":"m","max_tokens":99000}`, 1, 64_000},
		{chatAPI, `{"model":"m","reasoning":{"max_tokens":2000}}`, 2001, 64_000},
		{chatAt("openrouter"), `{"reasoning":{"effort":"low"},"model":"anthropic/claude-haiku-4.5"}`, 1025, 64_000},
		{chatAt("openrouter"), `{"reasoning":{"enabled":true},"model":"anthropic/claude-haiku-4.5"}`, 1025, 64_000},
		{chatAt("openrouter"), `{"reasoning":{"effort":"none"},"model":"anthropic/claude-haiku-4.5"}`, 1, 64_000},
		{chatAPI, `{"model":"unheard-of"}`, 1, 16_384},
		{responsesAPI, `{"model":"m"}`, 16, 64_000},
		{embeddingsAPI, `{"model":"m"}`, 0, 0},
		{messagesAPI, `{"model":"m","max_tokens":9000,"thinking":{"budget_tokens":8000}}`, 8001, 9000},
		{messagesAPI, `{"model":"m","max_tokens":4000,"thinking":{"budget_tokens":8000}}`, 4000, 4000},
		{messagesAPI, `{"model":"m","max_tokens":0}`, 0, 0},
		{geminiAPI, `{"generationConfig":{"thinkingConfig":{"thinking_budget":512}}}`, 513, 64_000},
		{geminiAPI, `{"generationConfig":{"thinkingConfig":{"thinkingBudget":-1}}}`, 1, 64_000},
	} {
		if b := c.to.bound(c.to.scan(t, c.body)); b.Min != c.least || b.Max != c.most {
			t.Errorf("%s: got %d to %d", c.body, b.Min, b.Max)
		}
	}
	// GPT-4 has a window of 8,192 tokens, and rejects a cap that does not fit beside the prompt.
	if b := chatAPI.bound(chatAPI.scan(t, chatAPI.prompt("gpt-4", strings.Repeat("word ", 6000)))); b.Max+6000 > 8192 {
		t.Errorf("the cap is %d", b.Max)
	}
}

func TestHoldsCoverWhatBytesDoNotShow(t *testing.T) {
	schema := `{"$ref":"#/$defs/d12","$defs":{"d0":{"description":"` + strings.Repeat("x", 100) + `"}`
	for i := range 12 {
		schema += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i+1, i)
	}
	for _, c := range []struct {
		to     target
		body   string
		tokens int64
	}{
		{chatAPI, `{"model":"m","tools":[{"function":{"parameters":` + schema + `}}}}]}`, 100 << 12},
		{chatAPI, `{"model":"gpt-4o-mini","messages":[{"content":[{"image_url":{"url":"https://example.com/a.png"}}]}]}`, 48_169},
		{chatAPI, `{"model":"m","messages":[{"content":[{"type":"hologram"}]}]}`, 1_000_000},
		{chatAPI, `{"model":"m","prediction":{"content":"` + strings.Repeat("x", 9000) + `"}}`, 18_000},
		{chatAt("alibaba"), `{"model":"m"}`, 81_920},
		// Qwen's tokenizer makes five tokens of the first character, and Claude's published one fifteen of the second.
		{chatAt("groq"), chatAPI.prompt("qwen/qwen3-32b", strings.Repeat("\ufb2c", 10_000)), 50_000},
		{chatAt("openrouter"), chatAPI.prompt("anthropic/claude-haiku-4.5", strings.Repeat(`\ufdfa`, 10_000)), 150_000},
		{chatAt("together"), chatAPI.prompt("m", strings.Repeat("ぬ", 100_000)), 300_000},
		{chatAt("xai"), `{"model":"grok-4"}`, 100_000},
		{responsesAPI, `{"model":"m","previous_response_id":"resp_1"}`, 1_000_000},
		{messagesAPI, `{"model":"m","tools":[{"type":"computer_20250124"},{"type":"memory_20250818"}]}`, 4000},
		{messagesAPI, `{"model":"m","context_management":{"edits":[{"type":"compact_20260112"}]},"system":"` + strings.Repeat("x", 60_000) + `"}`, 130_000},
		{geminiAPI, `{"contents":[{"parts":[{"fileData":{"mimeType":"image/png","fileUri":"https://youtu.be/x"}}]}]}`, 1_000_000},
		{geminiEmbed, `{"requests":[` + strings.Repeat(`{"content":{"parts":{"inlineData":{"mimeType":"video/mp4","data":"AA"}}}},`, 2) + `{}]}`, 2_000_000},
	} {
		if got := c.to.tightest(c.to.scan(t, c.body), nil).Tokens(1); got < c.tokens {
			t.Errorf("%.120s holds %d tokens, want %d", c.body, got, c.tokens)
		}
	}
}

func TestTheHoldIsAtTheDearestRate(t *testing.T) {
	long := strings.Repeat("x", 250_000)
	for ttl, least := range map[string]masu.Money{"5m": 525 * masu.Dollar / 1000, "1h": masu.Dollar} {
		request := messagesAPI.scan(t, `{"model":"m","max_tokens":0,"system":[{"text":"`+long+`","cache_control":{"ttl":"`+ttl+`"}}]}`)
		if got := messagesAPI.tightest(request, nil).Cost(0); got < least {
			t.Errorf("a %s cache write holds %s, want %s", ttl, got, least)
		}
	}
	reach := messagesAPI.scan(t, `{"model":"m","speed":"fast","inference_geo":"us","service_tier":"auto"}`).Reach
	if reach.Speed != "fast" || reach.Region != "us" || reach.ServiceTier != "auto" || reach.CacheWrite {
		t.Errorf("got %+v", reach)
	}
	reach = chatAPI.scan(t, `{"model":"m","modalities":["text","audio"],"messages":[{"content":[{"input_audio":{"data":"AA"}}]}]}`).Reach
	if !reach.InputAudio || !reach.OutputAudio || !reach.CacheWrite {
		t.Errorf("got %+v", reach)
	}
}

func TestInlineImagesAreNotText(t *testing.T) {
	data := strings.Repeat("AAAA", 700_000)
	block := `{"type":"image","source":{"data":"` + data + `","type":"base64"}}`
	for i, c := range []struct {
		to     target
		member string
	}{
		{chatAPI, `"messages":[{"content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + data + `"}}]}]`},
		{responsesAPI, `"input":[{"type":"function_call_output","output":[{"image_url":"data:image/png;base64,` + data + `"}]}]`},
		{messagesAPI, `"messages":[{"content":[` + block + `]}]`},
		{messagesAPI, `"messages":[{"content":[{"type":"tool_result","content":[` + block + `]}]}]`},
		{geminiAPI, `"contents":[{"parts":[{"functionResponse":{"parts":[{"inline_data":{"data":"` + data + `","mime_type":"image/png"}}]}}]}]`},
	} {
		bound := c.to.bound(c.to.scan(t, `{"model":"m",`+c.member+`}`))
		if bound.Cost(500) > 10*masu.Cent || bound.Input < 2000 {
			t.Errorf("case %d holds %s for %d tokens", i, bound.Cost(500), bound.Input)
		}
	}
}

func TestASmallImageHoldsLessThanAnyImageCould(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 800, 600))); err != nil {
		t.Fatal(err)
	}
	request := messagesAPI.scan(t, `{"model":"claude-sonnet-4-6","messages":[{"content":[{"type":"image","source":{"type":"base64","data":"`+
		strings.ReplaceAll(encode(file.Bytes()), "/", `\/`)+`"}}]}]}`)
	if got := messagesAPI.tightest(request, nil).Input; got < 800*600/750 || got > 1500 {
		t.Errorf("got %d tokens", got)
	}
}

func TestAFreshDollarSendsALongPrompt(t *testing.T) {
	const tokens = 100_000
	english := strings.Repeat("The fox ran far off. ", tokens/6) + strings.Repeat("extraordinary ", 4000)
	japanese := strings.Repeat("今日はいい天気ですね。", 12_200)
	for _, c := range []struct {
		to           target
		model, words string
	}{
		{chatAPI, "gpt-5.4", english},
		{chatAPI, "gpt-5.4", japanese},
		{responsesAPI, "gpt-4o", english},
		{messagesAPI, "claude-sonnet-4-6", english},
		{geminiModel("gemini-2.5-pro"), "", english},
	} {
		request := c.to.scan(t, c.to.prompt(c.model, c.words))
		if _, fits := largest(c.to.bound(request), masu.Dollar/4, masu.MaxLimit); fits || len(c.words) < 400_000 {
			t.Fatalf("%s: the prompt is too small to need counting", request.Model)
		}
		var path, body string
		bound := c.to.tightest(request, counts(tokens, &path, &body))
		if outputCap, _ := largest(bound, masu.Dollar, masu.MaxLimit); outputCap < 16_384 || bound.Input < 60_000 {
			t.Errorf("%s: got a cap of %d beside %d tokens", request.Model, outputCap, bound.Input)
		}
	}
}

func TestCountingCallsHoldOnlyWhatTheirRouteTakes(t *testing.T) {
	const vertex = "/v1/projects/p/locations/l/publishers/"
	for _, c := range []struct {
		to               target
		body, path, want string
	}{
		{
			messagesAPI, `{"model":"m","max_tokens":9,"stream":true,"system":"s","tools":null,"messages":[]}`,
			"/v1/messages/count_tokens", `{"model":"m","system":"s","messages":[]}`,
		},
		{
			target{"anthropic", "vertex", vertex + "anthropic/models/m:streamRawPredict"}, `{"max_tokens":9,"messages":[]}`,
			vertex + "anthropic/models/count-tokens:rawPredict", `{"model":"m","messages":[]}`,
		},
		{
			responsesAPI, `{"model":"m","stream":true,"input":"a","previous_response_id":"r"}`,
			"/v1/responses/input_tokens", `{"model":"m","input":"a","previous_response_id":"r"}`,
		},
		{
			chatAPI, `{"model":"m","messages":[{"content":[{"file":{"file_id":"f"}}]}]}`, "/v1/responses/input_tokens",
			`{"model":"m","input":[{"role":"user","content":[{"type":"input_text","text":"."},{"type":"input_file","file_id":"f"}]}]}`,
		},
		{
			geminiStream, `{"contents":[],"cached_content":"c"}`,
			"/v1beta/models/m:countTokens", `{"generateContentRequest":{"model":"models/m","contents":[],"cachedContent":"c"}}`,
		},
		{
			target{"gemini", "vertex", vertex + "google/models/m:generateContent"}, `{"contents":[],"labels":{}}`,
			vertex + "google/models/m:countTokens", `{"contents":[]}`,
		},
	} {
		var path, body string
		bound := c.to.tightest(c.to.scan(t, c.body), counts(5000, &path, &body))
		if path != c.path || !sameJSON(body, c.want) || bound.Input < 5000 || bound.Input > 6500 {
			t.Errorf("%s: %s at %s gave %d tokens", c.body, body, path, bound.Input)
		}
	}
}

func TestAPDFIsOpenedOnlyWhereNoRouteCanCountIt(t *testing.T) {
	body := `{"model":"m","messages":[{"content":[{"file":{"file_data":"data:application/pdf;base64,` + encode([]byte(smallPDF)) + `"}}]}]}`
	for _, c := range []struct {
		provider string
		status   int
		err      error
		opened   bool
	}{
		{"openrouter", 200, nil, true},
		{"openai", 404, nil, true},
		{"openai", 429, nil, false},
		{"openai", 200, nil, true},
		{"openai", 400, nil, false},
		{"openai", 0, errors.New("no connection"), false},
	} {
		to := chatAt(c.provider)
		bound := to.tightest(to.scan(t, body), func(string, dialect.Body) (int, []byte, error) { return c.status, []byte(`{}`), c.err })
		if opened := bound.Input < 12_000; opened != c.opened || bound.Input < 4000 {
			t.Errorf("%+v: got %d tokens", c, bound.Input)
		}
	}
}

func TestSmallCallsCanSpendTheLastCent(t *testing.T) {
	for model, to := range map[string]target{
		"m": chatAPI, "gpt-5.4": chatAPI, "gpt-4o": responsesAPI, "claude-opus-4-6": messagesAPI, "gemini": geminiModel("gemini-2.5-pro"),
	} {
		if least := to.tightest(to.scan(t, to.prompt(model, "What is the tallest mountain in Japan?")), nil).Cost(256); least > masu.Cent {
			t.Errorf("%s needs %s", model, least)
		}
	}
}

func TestSnowflakeGetsTheCapInTheFieldThatItObeys(t *testing.T) {
	_, body := chatAt("snowflake").scan(t, `{"model":"m","max_tokens":500}`).Rewrite(500)
	if !sameJSON(text(body), `{"model":"m","max_completion_tokens":500}`) {
		t.Errorf("got %s", text(body))
	}
}

func TestCitationsHoldTheWindowOnlyWhileACountIsPossible(t *testing.T) {
	for _, c := range []struct {
		enabled     bool
		status      int
		least, most int64
	}{{false, 429, 100, 2000}, {true, 404, 672, 20_000}, {true, 429, 1_000_000, 1_000_000}} {
		body := fmt.Sprintf(`{"model":"m","messages":[{"content":[{"source":{"type":"text","data":"Hi."},"citations":{"enabled":%t}}]}]}`, c.enabled)
		bound := messagesAPI.tightest(messagesAPI.scan(t, body), func(string, dialect.Body) (int, []byte, error) { return c.status, nil, nil })
		if bound.Input < c.least || bound.Input > c.most {
			t.Errorf("%+v: got %d tokens", c, bound.Input)
		}
	}
}
