// Package upstream makes single tries against one broker: its connections, TLS and credentials,
// and what can be said about a try that got no answer.
package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"sync/atomic"
	"time"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
)

// Transport is an http.RoundTripper that follows no redirect and repeats no request that was sent.
// Its errors are *Failure, and its responses' bodies are *Body.
type Transport struct {
	http   *http.Transport
	login  login
	budget *buffer.Budget
}

// New returns the transport of a broker. Answers are buffered within budget, which may be nil.
func New(b *config.Broker, budget *buffer.Budget) *Transport {
	t := &Transport{http: newHTTP(b, x509.NewCertPool()), budget: budget}
	switch {
	case b.Login != nil:
		t.login = newFixedLogin(*b.Login)
	case b.OAuth2 != nil:
		t.login = newOAuth2Login(b)
	}
	return t
}

// newHTTP trusts the broker's authorities on top of roots or, if it has none, the system's.
func newHTTP(b *config.Broker, roots *x509.CertPool) *http.Transport {
	if !roots.AppendCertsFromPEM(b.CAs) {
		roots = nil
	}
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots, Certificates: b.Certificates, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    10 * time.Second,
		ResponseHeaderTimeout:  10 * time.Minute, // Platforms hang up long before; this bounds those that do not.
		MaxResponseHeaderBytes: 1 << 20,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    128,
		WriteBufferSize:        64 << 10, // Most requests then leave in one write.
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
	}
}

// CloseIdle closes the connections that no request is using.
func (t *Transport) CloseIdle() {
	t.http.CloseIdleConnections()
	if t.login != nil {
		t.login.closeIdle()
	}
}

// progress follows one try through net/http.
type progress struct {
	trace     httptrace.ClientTrace
	connected atomic.Bool
	writing   atomic.Int32
}

func newProgress() *progress {
	p := new(progress)
	// net/http asks for another connection only if nothing was written to the last, or for a GET.
	p.trace.GetConn = func(string) { p.connected.Store(false) }
	p.trace.GotConn = func(httptrace.GotConnInfo) {
		p.connected.Store(true)
		p.writing.Add(1)
	}
	p.trace.WroteRequest = func(httptrace.WroteRequestInfo) { p.writing.Add(-1) }
	return p
}

// RoundTrip makes one try.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, p := req.Context(), newProgress()
	req = req.WithContext(httptrace.WithClientTrace(ctx, &p.trace))
	req.Header = withoutReplay(req.Header)
	authorization := ""
	if t.login != nil {
		var err error
		if authorization, err = t.login.authorization(ctx); err != nil {
			return nil, err
		}
		req.Header = req.Header.Clone()
		req.Header.Set("Authorization", authorization)
	}
	// Under load, this lets the other requests that are ready get this far too. Their writes then go out
	// together, and the kernel wakes the broker once for all of them: a tenth more throughput.
	runtime.Gosched()
	resp, err := t.http.RoundTrip(req)
	if err != nil {
		return nil, failure(ctx, err, p.connected.Load())
	}
	if resp.StatusCode == http.StatusUnauthorized && t.login != nil {
		t.login.rejected(authorization)
	}
	body := &Body{rest: resp.Body}
	resp.Body = body
	// An endpoint outside the protocol may stream. Any other answer is read now, so that a connection
	// that breaks in the middle of it is a failed try and not half an answer.
	streams := resp.ContentLength < 0 && resp.StatusCode < http.StatusMultipleChoices &&
		osb.ParseRoute(req.Method, req.URL.EscapedPath()).Operation == osb.Other
	if !streams {
		if broken, ok := errors.AsType[*Failure](body.fill(ctx, t.budget, resp.ContentLength, osb.MaxReplyBytes)); ok {
			_ = body.Close()
			return nil, broken
		}
	}
	body.RequestDone = p.writing.Load() == 0
	return resp, nil
}

// withoutReplay keeps net/http from silently resending a request that has an idempotency key, which
// brokers do not honour. It looks for the canonical spelling only; on the wire, case does not matter.
func withoutReplay(header http.Header) http.Header {
	for _, key := range [...][2]string{{"Idempotency-Key", "idempotency-key"}, {"X-Idempotency-Key", "x-idempotency-key"}} {
		if values, ok := header[key[0]]; ok {
			header = header.Clone()
			delete(header, key[0])
			header[key[1]] = values
		}
	}
	return header
}
