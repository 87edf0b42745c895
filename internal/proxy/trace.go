package proxy

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/osb"
)

// Spans carry no URL, query or header, since any of them may hold a secret.

// startSpan returns a nil span if tracing is off. Trace headers then pass through as any others do.
func (m *mount) startSpan(r *http.Request, c *lifecycle.Call) (context.Context, trace.Span) {
	if m.proxy.Tracer == nil {
		return r.Context(), nil
	}
	parent := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := m.proxy.Tracer.Start(parent, "osb "+c.Route.Operation.String(), trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("osb.broker", m.config.Name), attribute.String("osb.instance", lifecycle.Clip(c.Route.Instance))))
	c.TraceID = span.SpanContext().TraceID().String()
	return ctx, span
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
	next   broker.Transport
}

func (t tracedTransport) Try(ctx context.Context, r broker.Request) (*osb.Answer, error) {
	operation := osb.ParseRoute(r.Method, r.Path).Operation
	ctx, span := t.tracer.Start(ctx, "try "+operation.String(), trace.WithSpanKind(trace.SpanKindClient))
	r.Header = r.Header.Clone()
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(r.Header))
	answer, err := t.next.Try(ctx, r)
	if err != nil {
		span.SetAttributes(attribute.String("osb.failure", err.Error()))
	}
	endSpan(span, answer.StatusOrZero())
	return answer, err
}
