package telemetry_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/http1"
	"github.com/masu/masu/internal/telemetry"
)

func TestTracingThatIsOffWrapsNothing(t *testing.T) {
	tracer := must(telemetry.NewTracer(t.Context(), telemetry.Tracing{}, ""))
	handler, store := http.NewServeMux(), &brokenStore{}
	if tracer.Handler(handler) != handler || tracer.Store(store) != store || tracer.Close(t.Context()) != nil {
		t.Error("something was wrapped")
	}
}

func TestFaultyTracingSettingsAreRefused(t *testing.T) {
	for _, settings := range []telemetry.Tracing{{Endpoint: "localhost:4318"}, {Endpoint: "grpc://localhost"}, {Sample: 10}} {
		if _, err := telemetry.NewTracer(t.Context(), settings, ""); err == nil {
			t.Errorf("%+v was accepted", settings)
		}
	}
}

func TestACallJoinsTheCallersTraceWithoutItsKeyOrPrompt(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	batches := make(chan []byte, 10)
	others := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/traces" && r.Header.Get("X-Team") == "a" {
			batches <- must(io.ReadAll(r.Body))
		}
	}))
	defer others.Close()
	tracer := must(telemetry.NewTracer(t.Context(), telemetry.Tracing{Endpoint: others.URL, Headers: map[string]string{"X-Team": "a"}}, "1"))
	limiter := newLimiter(t, tracer.Store, masu.Options{})
	var providers http1.Client
	defer providers.Close()
	handler := tracer.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d := must(limiter.Reserve(r.Context(), masu.Call{User: "u1"}))
		response, err := providers.Do(r.Context(), &http1.Request{
			Method: http.MethodPost, URL: must(url.Parse(others.URL + "/chat?key=secret")), Body: [][]byte{must(io.ReadAll(r.Body))},
		})
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		must(limiter.Settle(r.Context(), d.Hold, masu.Spend{Cost: masu.Cent}))
		if err := http.NewResponseController(w).Flush(); err != nil {
			t.Errorf("a stream could not be flushed: %v", err)
		}
	}))
	r := httptest.NewRequest(http.MethodPost, "/v1/holds/secret/settle?key=secret", strings.NewReader("a secret prompt"))
	r.Header.Set("Authorization", "Bearer secret")
	r.Header.Set("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	tracer.Handler(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("secret-method", "/", nil))
	if err := tracer.Close(t.Context()); err != nil {
		t.Fatal(err)
	}

	var names []string
	for len(batches) > 0 {
		var export collector.ExportTraceServiceRequest
		batch := <-batches
		if err := proto.Unmarshal(batch, &export); err != nil || bytes.Contains(batch, []byte("secret")) {
			t.Fatalf("%v in %q", err, batch)
		}
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			if hex.EncodeToString(span.TraceId) == traceID {
				names = append(names, span.Name)
			}
		}
	}
	if want := []string{"store reserve", "upstream", "store change", "POST"}; !slices.Equal(names, want) {
		t.Errorf("the trace has %q, want %q", names, want)
	}
}
