package telemetry

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// Tracing says where traces go. The zero value turns them off.
type Tracing struct {
	// Endpoint is a collector's OTLP/HTTP address. With no path, /v1/traces is added.
	Endpoint string
	Headers  map[string]string
	// Sample is the share of requests to trace, up to 1. Zero means all.
	Sample float64
}

func (t Tracing) address() (string, error) {
	if t.Sample < 0 || t.Sample > 1 {
		return "", errors.New("sample must be a share of requests, above 0 and at most 1")
	}
	if t.Endpoint == "" {
		return "", nil
	}
	address, err := url.Parse(t.Endpoint)
	if err != nil || address.Hostname() == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return "", errors.New("the endpoint must be an OTLP/HTTP address, such as http://localhost:4318")
	}
	address.Path = cmp.Or(strings.TrimSuffix(address.Path, "/"), "/v1/traces")
	return address.String(), nil
}

// Tracer sends traces. A nil Tracer is off, and adds nothing to what it wraps.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// NewTracer returns nil if the settings name no endpoint.
func NewTracer(ctx context.Context, settings Tracing, version string) (*Tracer, error) {
	address, err := settings.address()
	if address == "" {
		return nil, err
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address), otlptracehttp.WithHeaders(settings.Headers))
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "masu"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(service),
		// A caller's sampled flag is ignored, since the caller may be anyone's browser.
		sdktrace.WithSampler(sdktrace.TraceIDRatioBased(cmp.Or(settings.Sample, 1))),
	)
	return &Tracer{provider, provider.Tracer("github.com/masu/masu")}, nil
}

// Close sends the spans that are still buffered.
func (t *Tracer) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	return t.provider.Shutdown(ctx)
}
