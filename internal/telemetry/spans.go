package telemetry

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/masu/masu"
)

// Handler gives each request a span, inside the caller's trace if it sent a traceparent.
// It records no header, query or body of the request's, where keys and prompts are.
func (t *Tracer) Handler(next http.Handler) http.Handler {
	if t == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := t.tracer.Start(ctx, methodOf(r), trace.WithSpanKind(trace.SpanKindServer))
		if !span.IsRecording() {
			next.ServeHTTP(w, r)
			return
		}
		reply := &statusWriter{ResponseWriter: w, status: http.StatusOK}
		wait := &outboundWait{tracer: t.tracer, parent: ctx}
		defer func() {
			wait.end(false)
			describe(span, r, reply)
			span.End()
		}()
		next.ServeHTTP(reply, r.WithContext(wait.watch(ctx)))
	})
}

// methodOf keeps callers, who may be anyone, from naming spans as they please.
func methodOf(r *http.Request) string {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return r.Method
	}
	return "_OTHER"
}

const maxTracedPath = 256

func describe(span trace.Span, r *http.Request, reply *statusWriter) {
	path := r.URL.EscapedPath()
	if hold, ok := strings.CutPrefix(path, "/v1/holds/"); ok {
		_, step, _ := strings.Cut(hold, "/")
		path = "/v1/holds/{hold}/" + step
	}
	span.SetAttributes(
		attribute.String("http.request.method", methodOf(r)),
		attribute.String("url.path", path[:min(len(path), maxTracedPath)]),
		attribute.Int("http.response.status_code", reply.status),
		attribute.String("masu.request_id", reply.Header().Get("Masu-Request-Id")),
	)
	if code := reply.Header().Get("Masu-Refusal"); code != "" {
		span.SetAttributes(attribute.String("masu.refusal", code))
	}
	if reply.status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, "")
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// outboundWait makes a span of each wait for another server, from asking for a connection to its first byte.
type outboundWait struct {
	tracer trace.Tracer
	parent context.Context

	mu   sync.Mutex
	span trace.Span
}

func (o *outboundWait) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: o.begin, GotFirstResponseByte: func() { o.end(true) }})
}

func (o *outboundWait) begin(address string) {
	o.end(false)
	o.mu.Lock()
	defer o.mu.Unlock()
	_, o.span = o.tracer.Start(o.parent, "upstream", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("server.address", address)))
}

func (o *outboundWait) end(answered bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.span == nil {
		return
	}
	if !answered {
		o.span.SetStatus(codes.Error, "no answer")
	}
	o.span.End()
	o.span = nil
}

// Store gives a span to each reservation and change that a traced request makes.
func (t *Tracer) Store(store masu.Store) masu.Store {
	if t == nil {
		return store
	}
	return &tracedStore{store, t.tracer}
}

type tracedStore struct {
	masu.Store
	tracer trace.Tracer
}

func (s *tracedStore) Reserve(ctx context.Context, r *masu.Reservation) (masu.Receipt, error) {
	if !trace.SpanFromContext(ctx).IsRecording() {
		return s.Store.Reserve(ctx, r)
	}
	name := "store reserve"
	if r.Read {
		name = "store read"
	}
	ctx, span := s.tracer.Start(ctx, name, trace.WithAttributes(
		attribute.String("enduser.id", r.Hold.User),
		attribute.String("masu.plan", r.Hold.Plan),
		attribute.String("gen_ai.request.model", r.Hold.Spend.Model),
		attribute.Float64("masu.held_usd", dollars(masu.Money(r.Hold.Amounts[masu.USD]))),
	))
	receipt, err := s.Store.Reserve(ctx, r)
	endStep(span, err)
	return receipt, err
}

func (s *tracedStore) Change(ctx context.Context, c *masu.Change) (masu.Receipt, error) {
	if !trace.SpanFromContext(ctx).IsRecording() {
		return s.Store.Change(ctx, c)
	}
	ctx, span := s.tracer.Start(ctx, "store change", trace.WithAttributes(
		attribute.String("masu.hold_state", c.To.String()),
		attribute.Float64("masu.usd", dollars(c.Spend.Cost)),
		attribute.Int64("gen_ai.usage.input_tokens", c.Spend.Tokens-c.Spend.OutputTokens),
		attribute.Int64("gen_ai.usage.output_tokens", c.Spend.OutputTokens),
		attribute.Bool("masu.estimated", c.Spend.Estimated),
	))
	receipt, err := s.Store.Change(ctx, c)
	endStep(span, err)
	return receipt, err
}

func endStep(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}
