package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/zap"

	"osb-proxy/test/rig"
)

func TestTracingFollowsTheEnvironment(t *testing.T) {
	var exported rig.Log
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(&exported, r.Header.Get("X-Team"))
		_, _ = io.Copy(&exported, r.Body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=platform")
	t.Setenv("OTEL_SERVICE_NAME", "renamed")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "site=berlin,")

	tracer, stop, err := startTracing(t.Context(), zap.NewNop(), "1.2.3")
	rig.Must(t, err)
	_, span := tracer.Start(t.Context(), "a span")
	span.End()
	stop()
	rig.Contains(t, exported.String(), "platform", "renamed", "berlin", "1.2.3", "a span")

	t.Setenv("OTEL_TRACES_EXPORTER", "none")
	if tracingWanted() {
		t.Error("OTEL_TRACES_EXPORTER=none did not turn tracing off")
	}
}
