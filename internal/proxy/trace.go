package proxy

import (
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"osb-proxy/internal/osb"
)

// Spans carry no URL, query or header, since any of them may hold a secret.

// startSpan returns nil if tracing is off. Trace headers then pass through as any others do.
func (x *exchange) startSpan() trace.Span {
	tracer := x.broker.proxy.Tracer
	if tracer == nil {
		return nil
	}
	ctx, span := tracer.Start(propagation.TraceContext{}.Extract(x.ctx, propagation.HeaderCarrier(x.r.Header)),
		"osb "+x.route.Operation.String(), trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("osb.broker", x.broker.Name), attribute.String("osb.instance", clip(x.route.Instance))))
	if x.ctx = ctx; x.report != nil {
		x.report.traceID = span.SpanContext().TraceID().String()
	}
	return span
}

func endSpan(span trace.Span, status int) {
	if span == nil {
		return
	}
	if status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", status))
	}
	if status == 0 || status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// tracedTransport gives each try a span, and makes that the parent of the broker's.
type tracedTransport struct {
	tracer trace.Tracer
	next   http.RoundTripper
}

func (t tracedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	operation := osb.ParseRoute(req.Method, req.URL.EscapedPath()).Operation
	ctx, span := t.tracer.Start(req.Context(), "try "+operation.String(), trace.WithSpanKind(trace.SpanKindClient))
	req = req.Clone(ctx)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(req.Header))
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		span.SetAttributes(attribute.String("osb.failure", err.Error()))
	}
	endSpan(span, status(resp))
	return resp, err
}
