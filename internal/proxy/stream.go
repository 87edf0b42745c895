package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/lifecycle"
)

// stream relays a request that the proxy does not read, in one try: one outside the protocol, or one
// whose body or answer is too large to hold. It returns the status that the caller got, or 0.
func (m *mount) stream(ctx context.Context, w http.ResponseWriter, r *http.Request, c *lifecycle.Call) (status int) {
	defer func(start time.Time) { c.Away += time.Since(start) }(time.Now())
	if len(c.Request.Body) > 0 {
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(c.Request.Body), r.Body))
	}
	relay := httputil.ReverseProxy{
		Transport: m.link,
		ErrorLog:  zap.NewStdLog(zap.NewNop()), // It could quote what the broker sent.
		Rewrite:   func(p *httputil.ProxyRequest) { m.rewrite(p, c) },
		ModifyResponse: func(response *http.Response) error {
			status = response.StatusCode
			m.relocate(response.Header)
			w.Header()["Content-Type"] = nil // Keeps net/http from guessing one.
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			f, isFailure := errors.AsType[*broker.Failure](err)
			if isFailure {
				m.Ended(&c.Session, &broker.Result{Tries: 1, FirstFailure: f.Cause, LastFailure: f.Cause})
			}
			status = m.writeError(ctx, w, c, lifecycle.Unanswered(err, !isFailure || f.Sent))
		},
	}
	relay.ServeHTTP(patientWriter{w}, r.WithContext(ctx))
	return status
}

func (m *mount) rewrite(p *httputil.ProxyRequest, c *lifecycle.Call) {
	target := *m.config.URL
	target.RawPath = target.EscapedPath() + c.Request.Path
	target.Path, _ = url.PathUnescape(target.RawPath) // Both parts have been parsed.
	target.RawQuery = c.Request.Query
	p.Out.URL = &target
	p.Out.Host = ""
	// ReverseProxy drops these, but the broker is to get what it would have got directly.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			p.Out.Header[name] = values
		}
	}
}

// patientWriter gives a caller writeTimeout for each part of an answer.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w patientWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w patientWriter) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) extend() {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Every server of ours supports it.
}
