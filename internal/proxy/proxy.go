// Package proxy is the HTTP edge: it finds a request's broker, checks the caller, reads the request
// into plain values for package lifecycle, and writes the answer.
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

	"osb-proxy/internal/budget"
	"osb-proxy/internal/config"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/osb"
)

// requestMemory is what all requests together may hold. With the garbage that they leave, the catalogs
// and the runtime, it fits the chart's 256 MiB.
const requestMemory = 96 << 20

// Options is what a Proxy works with.
type Options struct {
	Ledger  *ledger.Ledger
	Log     *zap.Logger
	Metrics *metrics.Metrics
	// Tracer is nil if tracing is off.
	Tracer trace.Tracer
	// Platform is nil outside a cluster.
	Platform lifecycle.Platform
	// Reporters are told of each update, besides the log, the metrics and the history.
	Reporters []lifecycle.Reporter
}

// Proxy serves any number of brokers, each under its mount.
type Proxy struct {
	Options
	memory *budget.Pool

	lifetime context.Context //nolint:containedctx // It bounds work that outlives a request.
	stop     context.CancelFunc

	router atomic.Pointer[mux.Router]
	mu     sync.Mutex
	mounts map[string]*mount
}

// New returns a proxy with no brokers.
func New(o Options) *Proxy {
	p := &Proxy{Options: o, memory: budget.NewPool(requestMemory)}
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
	mounts := map[string]*mount{}
	longestFirst := func(a, b *config.Broker) int { return len(b.Mount) - len(a.Mount) }
	for _, c := range slices.SortedFunc(slices.Values(configs), longestFirst) {
		m := p.mounts[c.Name]
		if m == nil || m.config.Digest != c.Digest {
			m = newMount(p, c, m)
		}
		mounts[c.Name] = m
		router.MatcherFunc(func(r *http.Request, _ *mux.RouteMatch) bool { return within(escapedPath(r), c.Mount) }).Handler(m)
	}
	p.memory.SetShares(sharesPerBroker * len(mounts))
	p.router.Store(router)
	for name, old := range p.mounts {
		if mounts[name] != old {
			old.link.Close()
		}
		if mounts[name] == nil {
			p.Metrics.Forget(name)
		}
	}
	p.mounts = mounts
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
	unknown := &osb.Error{
		Status: http.StatusNotFound, Code: "UnknownBroker",
		Description: "osb-proxy serves no broker under this path. Register it with the mount from the broker's file.",
	}
	write(w, unknown.Answer())
}

// SetInstances publishes how many records each broker has.
func (p *Proxy) SetInstances(counts map[string]int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, m := range p.mounts {
		m.metrics.Instances.Set(float64(counts[name]))
	}
}

// Close ends background fetches and closes idle connections. Call it once requests have drained.
func (p *Proxy) Close() {
	p.stop()
	p.Configure(nil)
}
