package apis_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/masu/masu/internal/dialect"
)

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	for _, c := range []struct {
		to          target
		body, cause string
	}{
		{chatAPI, ``, "JSON object"},
		{chatAPI, `[{"model":"m"}]`, "JSON object"},
		{chatAPI, `{"model":"m"`, "not valid JSON"},
		{chatAPI, `{"model":"m","messages":[{"content":[}]}`, "not valid JSON"},
		{chatAPI, `{"model":"m"}{"model":"dear"}`, "more after"},
		{chatAPI, `{"messages":[]}`, "no model"},
		{chatAPI, `{"model":7}`, "/model must be a string"},
		{chatAPI, `{"model":"m","mod\u0065l":"dear"}`, "duplicate key /model"},
		{chatAPI, `{"model":"m","x":{"a":1,"a":2}}`, "duplicate key /x/a"},
		{chatAPI, `{"model":"m","Model":"dear"}`, `/Model must be spelt "model"`},
		{chatAPI, `{"model":"m","maxTokens":9}`, `"max_tokens"`},
		{chatAPI, `{"model":"m","max_to\u212Aen\u017F":9}`, `"max_tokens"`},
		{chatAPI, `{"model":"m","stream":true,"stream_options":{"Include_Usage":false}}`, `"include_usage"`},
		{chatAPI, `{"model":"m","messages":[{"content":[{"IMAGE_URL":"x"}]}]}`, `"image_url"`},
		{chatAPI, `{"model":"m","stream":"true"}`, "/stream must be true or false"},
		{chatAPI, `{"model":"m","stream_options":1}`, "must be an object"},
		{chatAPI, `{"model":"m","max_tokens":-1}`, "/max_tokens must not be negative"},
		{chatAPI, `{"model":"m","max_tokens":1.5}`, "whole number"},
		{chatAPI, `{"model":"m","max_tokens":"5"}`, "whole number"},
		{chatAPI, `{"model":"m","max_tokens":9223372036854775808}`, "whole number"},
		{chatAPI, `{"model":"m","max_tokens":4611686018427387904,"n":4}`, "overflows"},
		{chatAPI, `{"model":"m","n":-2}`, "/n must be from 1"},
		{chatAPI, `{"model":"m","x":` + strings.Repeat("[", 20_000), "depth"},
		{messagesAPI, `{"model":"m","messages":` + strings.Repeat(`{"content":`, 100), "nested"},
		{geminiAPI, `{"generationConfig":{},"generation_config":{}}`, "another spelling"},
		{geminiAPI, `{"generationConfig":{"maxOutputTokens":1,"max_output_tokens":9}}`, "another spelling"},
		{geminiAPI, `{"generationConfig":{"CandidateCount":8}}`, `"candidateCount"`},
		{geminiAPI, `{"generationConfig":[{"maxOutputTokens":9}]}`, "must be an object"},
		{geminiEmbed, `{"requests":[{"model":"models/dear"}]}`, "model in the path"},
	} {
		if _, err := c.to.route(t).Scan([]byte(c.body)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.80s: got %.300v, want %q", c.body, err, c.cause)
		}
	}
}

func TestBackgroundModeIsRefused(t *testing.T) {
	if _, err := responsesAPI.route(t).Scan([]byte(`{"model":"m","background":true}`)); !errors.Is(err, dialect.ErrBackground) {
		t.Errorf("got %v", err)
	}
	responsesAPI.scan(t, `{"model":"m","background":false}`)
}

func TestTheCapGoesWhereTheServerObeysIt(t *testing.T) {
	azure := target{"openai", "azure", "/openai/deployments/d/chat/completions?api-version="}
	oldAzure, newAzure := azure, azure
	oldAzure.path, newAzure.path = azure.path+"2024-06-01", azure.path+"2024-10-21"
	for _, c := range []struct {
		to         target
		body, want string
	}{
		{chatAPI, `{"model":"m"}`, `{"model":"m","max_completion_tokens":300}`},
		{chatAPI, "\uFEFF\r\n{ \"model\" : \"m\" , \"max_tokens\" : 9e3 }\n", `{"model":"m","max_tokens":300}`},
		{chatAPI, `{"model":"m","max_tokens":200}`, `{"model":"m","max_tokens":200}`},
		{chatAPI, `{"model":"m","max_tokens":0}`, `{"model":"m","max_tokens":300}`},
		{chatAPI, `{"model":"gpt-5","max_tokens":null}`, `{"model":"gpt-5","max_tokens":null,"max_completion_tokens":300}`},
		{chatAPI, `{"model":"m","max_tokens":900,"max_completion_tokens":null}`, `{"model":"m","max_tokens":300,"max_completion_tokens":null}`},
		{chatAPI, `{"model":"m","max_completion_tokens":null}`, `{"model":"m","max_completion_tokens":300}`},
		{chatAPI, `{"model":"qwen3:8b"}`, `{"model":"qwen3:8b","max_tokens":300}`},
		{chatAt("deepseek"), `{"model":"m","max_completion_tokens":300}`, `{"model":"m","max_tokens":300}`},
		{chatAt("ollama"), `{"model":"m","max_tokens":-1}`, `{"model":"m","max_tokens":300}`},
		{chatAt("llama.cpp"), `{"model":"m","n_predict":-1}`, `{"model":"m","n_predict":300,"max_tokens":300}`},
		{chatAt("mistral"), `{"model":"m","stream":true}`, `{"model":"m","stream":true,"max_tokens":300}`},
		{chatAt("anyone"), `{"model":"openai/o3"}`, `{"model":"openai/o3","max_completion_tokens":300}`},
		{oldAzure, `{}`, `{"max_tokens":300}`},
		{newAzure, `{}`, `{"max_completion_tokens":300}`},
		{responsesAPI, `{"model":"m"}`, `{"model":"m","max_output_tokens":300}`},
		{responsesAPI, `{"model":"m","max_output_tokens":null}`, `{"model":"m","max_output_tokens":300}`},
		{embeddingsAPI, `{"model":"m","input":[[1,2]]}`, `{"model":"m","input":[[1,2]]}`},
		{messagesAPI, `{"model":"m","max_tokens":64000}`, `{"model":"m","max_tokens":300}`},
		{messagesAPI, `{"model":"m","max_tokens":0}`, `{"model":"m","max_tokens":0}`},
		{geminiAPI, `{ }`, `{"generationConfig":{"maxOutputTokens":300}}`},
		{geminiAPI, `{"generationConfig":null}`, `{"generationConfig":{"maxOutputTokens":300}}`},
		{geminiAPI, `{"generation_config":{"topK":1}}`, `{"generation_config":{"topK":1,"maxOutputTokens":300}}`},
		{geminiAPI, `{"generationConfig":{"max_output_tokens":"900"}}`, `{"generationConfig":{"max_output_tokens":300}}`},
	} {
		if _, body := c.to.scan(t, c.body).Rewrite(300); !sameJSON(text(body), c.want) {
			t.Errorf("%s at %s became %s", c.body, c.to.provider, text(body))
		}
	}
}

func TestRewritingCopiesNoText(t *testing.T) {
	body := []byte(chatAPI.prompt("m", strings.Repeat("a", 1000)))
	request, err := chatAPI.route(t).Scan(body)
	if err != nil {
		t.Fatal(err)
	}
	_, pieces := request.Rewrite(300)
	last := pieces[len(pieces)-1]
	if len(last) != len(body)-1 || &last[0] != &body[1] {
		t.Error("the rewritten body does not point into the request")
	}
}

func TestAnotherModelIsNamedWhereverTheFirstWas(t *testing.T) {
	vertex := target{"anthropic", "vertex", "/v1/publishers/anthropic/models/dear@1:rawPredict"}
	for _, c := range []struct {
		to                      target
		body, other, path, want string
	}{
		{chatAt("anyone"), `{"model":"m"}`, "o3", chatAPI.path, `{"model":"o3","max_completion_tokens":9}`},
		{vertex, `{"max_tokens":9}`, "cheap@2", "/v1/publishers/anthropic/models/cheap@2:rawPredict", `{"max_tokens":9}`},
		{geminiEmbed, `{"requests":[{"model":"models/m"}]}`, "e", "/v1beta/models/e:batchEmbedContents", `{"requests":[{"model":"models/e"}]}`},
	} {
		request, err := c.to.scan(t, c.body).WithModel(c.other)
		if err != nil {
			t.Fatal(err)
		}
		if path, body := request.Rewrite(9); request.Model != c.other || path != c.path || !sameJSON(text(body), c.want) {
			t.Errorf("%s became %s at %s", c.body, text(body), path)
		}
	}
}

func TestHostedToolsAreToldFromClientTools(t *testing.T) {
	for _, c := range []struct {
		to           target
		member, want string
	}{
		{chatAPI, `"tools":[{"type":"function","function":{"name":"web_search"}}],"plugins":[],"web_search_options":null`, ""},
		{chatAPI, `"web_search_options":{}`, "web_search_options"},
		{chatAPI, `"models":["dear"]`, "models"},
		{chatAPI, `"providerOptions":{"gateway":{"models":["dear"]}}`, "models"},
		{chatAPI, `"tools":[{"type":"openrouter:advisor"}]`, "openrouter:advisor"},
		{responsesAPI, `"tools":[{"type":"tool_search","execution":"client"},{"type":"shell","environment":{"type":"local"}}]`, ""},
		{responsesAPI, `"tools":[{"type":"shell","environment":{"type":"container_auto"}}]`, "shell"},
		{responsesAPI, `"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]`, "mcp"},
		{responsesAPI, `"input":[{"type":"tool_search_output","tools":[{"type":"web_search"}]}]`, "web_search"},
		{responsesAPI, `"reasoning":{"mode":"pro"}`, "reasoning.mode pro"},
		{responsesAPI, `"prompt":{"id":"pmpt_1"}`, "prompt"},
		{messagesAPI, `"tools":[{"name":"f"},{"type":"bash_20250124"},{"type":"memory_20250818"}]`, ""},
		{messagesAPI, `"tools":[{"type":"not_invented_yet"}]`, "not_invented_yet"},
		{messagesAPI, `"mcp_servers":[{}]`, "mcp_servers"},
		{geminiAPI, `"tools":[{"function_declarations":[{"name":"f"}],"googleSearch":null}]`, ""},
		{geminiAPI, `"tools":{"google_search":{}}`, "google_search"},
		{geminiAPI, `"tools":[{"urlContext":{}}]`, "url_context"},
	} {
		if got := c.to.scan(t, `{"model":"m",`+c.member+`}`).Unbounded; got != c.want {
			t.Errorf("%s: got %q, want %q", c.member, got, c.want)
		}
	}
	for _, model := range []string{"sonar-pro", "groq/compound", "gpt-4o-search-preview", "openai/gpt-5:online", "o3-deep-research"} {
		if chatAPI.scan(t, chatAPI.prompt(model, "hi")).Unbounded == "" {
			t.Errorf("%s searches by itself", model)
		}
	}
}

func TestStoredObjectsAreListed(t *testing.T) {
	for _, c := range []struct {
		to           target
		member, want string
	}{
		{chatAPI, `"messages":[{"audio":{"id":"a"},"content":[{"type":"file","file":{"file_id":"f"}}]}]`, "[{audio a} {file f}]"},
		{responsesAPI, `"previous_response_id":"r\u0031","conversation":{"id":"c"}`, "[{response r1} {conversation c}]"},
		{responsesAPI, `"previous_response_id":null,"input":[{"id":"mine","role":"assistant","content":"hi"},
			{"type":"reasoning","id":"rs","encrypted_content":"x"},{"type":"function_call","id":"fc"}]`, "[]"},
		{responsesAPI, `"input":[{"id":"a"},{"type":"item_reference","id":"b"},{"type":"reasoning","id":"c","content":[ ]}]`, "[{item a} {item b} {item c}]"},
		{responsesAPI, `"input":[{"type":"function_call_output","output":[{"type":"input_image","file_id":"f"}]}]`, "[{file f}]"},
		{responsesAPI, `"prompt":{"id":"p","variables":{"x":{"type":"input_file","file_id":"f"}}}`, "[{prompt p} {file f}]"},
		{responsesAPI, `"tools":[{"container":"c"},{"container":{"file_ids":["f"]}},{"vector_store_ids":["v"]}]`, "[{container c} {file f} {vector_store v}]"},
		{messagesAPI, `"container":"c","messages":[{"content":[{"type":"tool_result","content":[{"source":{"type":"file","file_id":"f"}}]}]}]`, "[{container c} {file f}]"},
		{geminiAPI, `"cached_content":"c","contents":{"parts":[{"file_data":{"file_uri":"gs://b/o"}},{"fileData":{"fileUri":"https://example.com/a"}}]}`, "[{cached_content c} {file gs://b/o}]"},
	} {
		if got := fmt.Sprint(c.to.scan(t, `{"model":"m",`+c.member+`}`).Refs); got != c.want {
			t.Errorf("%s: got %s, want %s", c.member, got, c.want)
		}
	}
}

func TestHalfAnEmojiIsStillText(t *testing.T) {
	if request := chatAPI.scan(t, chatAPI.prompt("m", `cut here \ud83d`)); request.Model != "m" {
		t.Errorf("got %q", request.Model)
	}
}

// FuzzScan checks that whatever is accepted stays valid JSON when it is rewritten or counted,
// and that the cap that was written is the one that is read back.
func FuzzScan(f *testing.F) {
	for _, to := range everyTarget {
		f.Add(to.prompt("m", tricky))
	}
	f.Add(`{"model":"m","stream":true,"stream_options":{},"max_tokens":null,"n":2,"generationConfig":{"thinkingConfig":{"thinkingBudget":5}},
		"tools":[{"parameters":{"a":{"$ref":"#/b"},"b":[1]}}],"messages":[{"content":[{"file":{"file_data":"JVBERi0x"}},{"image_url":"data:,iVBO"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, to := range everyTarget {
			request, err := to.route(t).Scan([]byte(body))
			if err != nil {
				continue
			}
			_, pieces := request.Rewrite(300)
			again := to.scan(t, text(pieces))
			if request.N > 0 && (!again.HasCap || again.Cap > 300) || again.N != request.N || !reflect.DeepEqual(again.Refs, request.Refs) {
				t.Fatalf("%s became %s", body, text(pieces))
			}
			if _, twice := again.Rewrite(300); !json.Valid([]byte(text(pieces))) || text(twice) != text(pieces) {
				t.Fatalf("%s became %s", body, text(pieces))
			}
			if request.Model != "m" {
				continue // Loading a tokenizer would slow the search.
			}
			bound := to.tightest(request, func(_ string, counted dialect.Body) (int, []byte, error) {
				if !json.Valid([]byte(text(counted))) {
					t.Fatalf("%s is counted as %s", body, text(counted))
				}
				return 404, nil, nil
			})
			if bound.Input <= 0 || bound.Min > bound.Max || bound.Cost(bound.Max) < bound.Cost(bound.Min) || bound.Tokens(bound.Max) <= 0 {
				t.Fatalf("%s has the bound %+v", body, bound)
			}
		}
	})
}
