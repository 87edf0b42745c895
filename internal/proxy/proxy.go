// Package proxy is the handler that joins the other packages. An update flows through it once:
// route, read, look up rules and record, decide, send, record, report.
package proxy

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gorilla/mux"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/config"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// Bytes that may be buffered at once, for small and for large bodies. One broker may take half, so
// that one that hangs leaves room for the others. An edited body is held twice.
const (
	requestsSmall, requestsLarge = 16 << 20, 24 << 20
	answersSmall, answersLarge   = 16 << 20, 16 << 20
)

// Options is what a Proxy works with.
type Options struct {
	Ledger  *ledger.Ledger
	Log     *zap.Logger
	Metrics *metrics.Metrics
	// Tracer is nil if tracing is off.
	Tracer trace.Tracer
}

// Proxy serves any number of brokers, each under its mount.
type Proxy struct {
	Options
	requests, answers, catalogs *buffer.Budget
	indexed                     *semaphore.Weighted

	lifetime context.Context //nolint:containedctx // It bounds work that outlives a request.
	stop     context.CancelFunc

	router  atomic.Pointer[mux.Router]
	mu      sync.Mutex
	brokers map[string]*broker
}

// New returns a proxy with no brokers.
func New(o Options) *Proxy {
	p := &Proxy{
		Options:  o,
		requests: buffer.NewBudget(nil, requestsSmall, requestsLarge),
		answers:  buffer.NewBudget(nil, answersSmall, answersLarge),
		catalogs: buffer.NewBudget(nil, answersSmall, schema.MaxCatalogBytes),
		indexed:  semaphore.NewWeighted(maxIndexed),
	}
	p.lifetime, p.stop = context.WithCancel(context.Background())
	p.Configure(nil)
	return p
}

// Configure switches to these brokers. Requests under way finish as they began.
func (p *Proxy) Configure(configs []*config.Broker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Paths are never cleaned: that answers a PATCH with a redirect, which clients follow with a GET.
	router := mux.NewRouter().SkipClean(true).UseEncodedPath()
	router.NotFoundHandler = http.HandlerFunc(p.unrouted)
	brokers := map[string]*broker{}
	for _, c := range slices.SortedFunc(slices.Values(configs), func(a, b *config.Broker) int { return len(b.Mount) - len(a.Mount) }) {
		b := p.brokers[c.Name]
		if b == nil || b.Digest != c.Digest {
			b = newBroker(p, c, b)
		}
		brokers[c.Name] = b
		router.MatcherFunc(func(r *http.Request, _ *mux.RouteMatch) bool { return within(escapedPath(r), c.Mount) }).Handler(b)
	}
	p.router.Store(router)
	for name, old := range p.brokers {
		if brokers[name] != old {
			old.transport.CloseIdle()
		}
		if brokers[name] == nil {
			p.Metrics.Forget(name)
		}
	}
	p.brokers = brokers
}

// within reports whether path is base or lies under it.
func within(path, base string) bool {
	rest, ok := strings.CutPrefix(path, base)
	return ok && (rest == "" || rest[0] == '/')
}

// escapedPath returns the path as the caller spelt it, with any byte that a URL may not hold escaped.
func escapedPath(r *http.Request) string {
	raw := r.URL.RawPath
	if raw == "" {
		if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
			return path // net/url keeps RawPath unless this is the one way to spell Path.
		}
		return r.URL.EscapedPath()
	}
	if r.URL.EscapedPath() == raw {
		return raw
	}
	// EscapedPath would start again from the decoded path here, and turn %2F into a slash.
	segments := strings.Split(raw, "/")
	for i, segment := range segments {
		decoded, _ := url.PathUnescape(segment) // The server has parsed it.
		segments[i] = url.PathEscape(decoded)
	}
	return strings.Join(segments, "/")
}

// ServeHTTP only matches: the router's own ServeHTTP copies each request twice, for variables that nothing reads.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var match mux.RouteMatch
	p.router.Load().Match(r, &match)
	match.Handler.ServeHTTP(w, r)
}

func (p *Proxy) unrouted(w http.ResponseWriter, _ *http.Request) {
	p.Metrics.Unrouted.Inc()
	(&osb.Error{
		Status: http.StatusNotFound, Code: "UnknownBroker",
		Description: "osb-proxy serves no broker under this path. Register it with the mount from the broker's file.",
	}).Write(w)
}

// SetInstances publishes how many records each broker has.
func (p *Proxy) SetInstances(counts map[string]int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, b := range p.brokers {
		b.metrics.Instances.Set(float64(counts[name]))
	}
}

// Close ends background fetches and closes idle connections. Call it once requests have drained.
func (p *Proxy) Close() {
	p.stop()
	p.Configure(nil)
}
