package proxy

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// prepareHeader turns the caller's header into the one that the broker gets.
func prepareHeader(header http.Header) {
	removeHopByHop(header)
	delete(header, "Expect") // The body has been read.
	if _, ok := header["User-Agent"]; !ok {
		header["User-Agent"] = nil // Keeps net/http from adding its own.
	}
}

func removeHopByHop(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

// outgoing is a request to the broker.
type outgoing struct {
	method, path, query string
	header              http.Header
	body                []byte
	// via makes the single tries of a catalog fetch; nil means the broker's transport.
	via http.RoundTripper
}

// terms returns how a request of this exchange is retried. All of them share one window.
func (x *exchange) terms(patient bool) retry.Call {
	call := retry.Call{
		Known: x.route.Operation != osb.Other, Deduplicates: x.profile.Deduplicates, ReplayCreates: x.broker.ReplayCreates, Observer: x,
	}
	window := 30 * time.Second
	if x.broker.RetryWindow != nil {
		window = *x.broker.RetryWindow
	}
	if patient && !x.broker.Observe && window > 0 {
		call.Until = x.start.Add(window)
	}
	return call
}

// send is the only way to the broker.
func (x *exchange) send(ctx context.Context, out outgoing, call *retry.Call) (*http.Response, error) {
	b, started := x.broker, time.Now()
	target := &url.URL{Scheme: b.URL.Scheme, Host: b.URL.Host, Path: b.basePath + out.path, RawQuery: out.query}
	if strings.ContainsAny(target.Path, "%!'()*[]") { // Otherwise both spellings are the same.
		target.RawPath = target.Path
		target.Path, _ = url.PathUnescape(target.RawPath) // Both parts have been parsed.
	}
	req := (&http.Request{Method: out.method, URL: target, Header: out.header, ContentLength: int64(len(out.body))}).WithContext(retry.WithCall(ctx, call))
	switch body := out.body; {
	case x.unread != nil && call == &x.call:
		req.Body, req.ContentLength = io.NopCloser(io.MultiReader(bytes.NewReader(body), x.unread)), x.r.ContentLength
	case len(body) > 0:
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
	}
	resp, err := retry.Transport{Next: cmp.Or(out.via, b.once), Limit: b.limit}.RoundTrip(req)
	x.away += time.Since(started)

	if err == nil && call.Known {
		earns := usesInstances
		if out.via != nil || x.route.Operation == osb.GetCatalog {
			earns = readsCatalog
		}
		b.standings.note(x.credential, resp.StatusCode, earns)
	}
	if call.Result != "" {
		b.metrics.Retried(call.Result)
	}
	if call.Result != retry.Recovered && (err != nil || call.Result != "") {
		b.log.Warn("no more tries", append(x.logFields(), zap.String("result", string(cmp.Or(call.Result, "not_retried"))),
			zap.Int("tries", call.Tries), zap.String("first_failure", call.FirstFailure), zap.String("last_failure", call.LastFailure))...)
	}
	return resp, err
}

// Retrying logs and counts a retry.
func (x *exchange) Retrying(call *retry.Call, cause retry.Cause, waited time.Duration) {
	x.broker.metrics.Retry(cause)
	x.broker.log.Info("retry", append(x.logFields(), zap.Int("try", call.Tries+1), zap.Stringer("cause", cause),
		zap.String("failure", call.LastFailure), zap.String("first_failure", call.FirstFailure),
		zap.Bool("own_request", call != &x.call), zap.Int64("waited_ms", waited.Milliseconds()))...)
}

// forward sends the caller's request with this body, which may be nil. x.call then tells how it went.
func (x *exchange) forward(body *buffer.Buffer) (*http.Response, error) {
	out := outgoing{method: x.r.Method, path: x.path, query: x.r.URL.RawQuery, header: x.r.Header}
	if body != nil {
		out.body = body.Bytes
	}
	x.call = x.terms(true)
	resp, err := x.send(x.ctx, out, &x.call)
	if x.report != nil {
		x.report.sent(&x.call, status(resp))
	}
	if err != nil {
		x.lent = true
		return nil, x.unreachable(err)
	}
	answer, _ := resp.Body.(*upstream.Body)
	x.lent = x.lent || x.call.Tries > 1 || !answer.RequestDone
	return resp, nil
}

// ownHeader is the header of a request that the proxy makes with the caller's credentials and API version.
func (x *exchange) ownHeader() http.Header {
	header := x.r.Header.Clone()
	for name := range header {
		if strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-") || strings.HasSuffix(name, "Idempotency-Key") ||
			name == "Accept-Encoding" || name == "Range" {
			delete(header, name)
		}
	}
	return header
}

// askState polls the instance's last operation.
func (x *exchange) askState(token string, patient bool) (*http.Response, error) {
	out := outgoing{method: http.MethodGet, path: x.route.PollPath(), header: x.ownHeader()}
	if token != "" {
		out.query = "operation=" + url.QueryEscape(token)
	}
	return x.ask(out, patient)
}

// briefWait is how long a request waits for an answer that it can do without.
const briefWait = 2 * time.Second

// ask makes a request of the proxy's own: with retries if it is patient, and otherwise once and briefly.
func (x *exchange) ask(out outgoing, patient bool) (*http.Response, error) {
	ctx := x.ctx
	if !patient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, briefWait)
		defer cancel()
	}
	return x.send(ctx, out, new(x.terms(patient)))
}
