package server

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
)

// tracingWanted reads the variables that the SDK leaves to the program.
func tracingWanted() bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	if exporters := os.Getenv("OTEL_TRACES_EXPORTER"); exporters != "" {
		return strings.Contains(exporters, "otlp")
	}
	return os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
}

// startTracing exports spans by OTLP over HTTP if the standard variables ask for it. Otherwise the tracer is nil.
func startTracing(ctx context.Context, log *zap.Logger, version string) (tracer trace.Tracer, stop func(), err error) {
	if !tracingWanted() {
		return nil, func() {}, nil
	}
	// The SDK's own log quotes what it cannot parse, such as a token in OTEL_EXPORTER_OTLP_HEADERS.
	otel.SetLogger(logr.Discard())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing has a problem", zap.Error(err)) }))
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc" {
		log.Warn("traces go over HTTP, not gRPC; point OTEL_EXPORTER_OTLP_ENDPOINT at the collector's HTTP port, usually 4318")
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot set up tracing: %w; check the OTEL_* variables", err)
	}
	// A malformed attribute is left out. The provider reads the variable too, and reports it.
	about, _ := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "osb-proxy"),
		attribute.String("service.version", version)), resource.WithFromEnv())
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	return provider.Tracer("osb-proxy"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // The error handler has logged it.
	}, nil
}
