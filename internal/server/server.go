// Package server runs the proxy as a process: its listeners, reloads, readiness and draining.
package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/cluster"
	"osb-proxy/internal/config"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/proxy"
	"osb-proxy/internal/store"
)

// Options is what serve's flags say.
type Options struct {
	// Exactly one of BrokerURL and ConfigPath is set.
	BrokerURL, ConfigPath string
	// BrokerFlags go with BrokerURL.
	BrokerFlags           config.Flags
	Listen, MetricsListen string
	// TLS applies to TLSListen if that is set, and otherwise to Listen.
	TLS       TLSFiles
	TLSListen string
	// Cluster is the zero value outside a cluster.
	Cluster cluster.Access
	// WebhookListen, if set, needs Cluster and WebhookTLS.
	WebhookListen string
	WebhookTLS    TLSFiles
	Store         store.Options
	// NoSocket is for PostgreSQL, where the data folder is otherwise needed only during an outage.
	NoSocket bool
	// DrainDelay is how long requests are still taken after readiness has failed, and DrainTimeout
	// how long those under way then have to finish.
	DrainDelay, DrainTimeout time.Duration

	Version string
	Log     *zap.Logger
	// Reload asks for a reload even if nothing has changed.
	Reload <-chan os.Signal
	// Ready, if not nil, is called with the addresses once requests are served.
	Ready func(osb, metrics net.Addr)
}

func (o *Options) check() error {
	switch {
	case o.Cluster.InCluster && o.Cluster.Kubeconfig != "":
		return errors.New("give either --kubeconfig or --in-cluster")
	case o.WebhookListen != "" && o.Cluster == cluster.Access{}:
		return errors.New("--webhook-listen needs --kubeconfig or --in-cluster")
	case (o.WebhookListen == "") != (o.WebhookTLS == TLSFiles{}):
		return errors.New("--webhook-listen, --webhook-cert-file and --webhook-key-file go together")
	case o.TLSListen != "" && o.TLS == TLSFiles{}:
		return errors.New("--tls-listen needs --tls-cert-file and --tls-key-file")
	case o.TLSListen != "" && o.TLS.ClientCA != "":
		return errors.New("--tls-listen leaves --listen open to callers without a certificate, so it cannot go with --tls-client-ca-file")
	}
	return nil
}

type server struct {
	Options
	listeners
	store    *store.Store
	ledger   *ledger.Ledger
	registry *prometheus.Registry
	metrics  *metrics.Metrics
	proxy    *proxy.Proxy

	clusterMetrics *cluster.Metrics
	// agent is nil outside a cluster.
	agent *cluster.Agent

	loaded   atomic.Pointer[loaded]
	draining atomic.Bool
	// requests is held by each handler, so that the store outlives them all.
	requests sync.RWMutex
}

// Run serves until ctx ends, and then drains. An error from start-up says what to do.
func Run(ctx context.Context, o Options) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	first, err := o.load()
	if err != nil {
		return err
	}
	s := &server{Options: o, registry: prometheus.NewRegistry()}
	s.metrics = metrics.New(s.registry, o.Version)
	if err := s.joinCluster(); err != nil {
		return err
	}
	defer s.closeListeners()
	if err := s.listen(ctx); err != nil {
		return err
	}
	s.store, err = store.Open(ctx, o.Store)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.store.Close()) }()
	if err := s.listenForControl(ctx); err != nil {
		return err
	}
	tracer, stopTracing, err := startTracing(ctx, o.Log, o.Version)
	if err != nil {
		return err
	}
	defer stopTracing()

	s.ledger = ledger.New(s.store, filepath.Join(o.Store.DataDir, "journal"), o.Log, s.metrics)
	s.ledger.ReplayJournal(ctx)
	wiring := proxy.Options{Ledger: s.ledger, Log: o.Log, Metrics: s.metrics, Tracer: tracer}
	if s.agent != nil {
		wiring.Platform = s.agent
		wiring.Reporters = append(wiring.Reporters, s.agent)
	}
	s.proxy = proxy.New(wiring)
	defer s.proxy.Close()
	return s.serve(ctx, first)
}

// serve runs the workers and the listeners. The workers outlive the drain.
func (s *server) serve(ctx context.Context, first *loaded) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	if s.agent != nil {
		workers.Go(func() { s.agent.Run(background) })
		s.awaitRegistrations(ctx)
	}
	s.apply(ctx, first)
	workers.Go(func() { s.ledger.Run(background) })
	workers.Go(func() { s.watch(background) })

	failed := make(chan error, len(s.all()))
	start := func(h *http.Server, listener net.Listener) {
		if listener != nil {
			workers.Go(func() { failed <- h.Serve(listener) })
		}
	}
	status := s.newHTTP(s.statusHandler())
	defer closeHTTP(status)
	start(status, s.status)
	control := s.newHTTP(admin.Service{Store: s.store, Ledger: s.ledger})
	defer closeHTTP(control)
	start(control, s.control)
	webhook := s.newHTTP(s.holdingStore(s.webhooks()))
	start(webhook, s.webhook)
	main := s.newHTTP(s.holdingStore(untunnel(s.proxy)))
	start(main, s.osb)
	start(main, s.osbTLS)
	s.announce(first)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.drain(background, main)
	closeHTTP(webhook)
	s.requests.Lock()
	defer s.requests.Unlock()
	return err
}

func (s *server) holdingStore(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.RLock()
		defer s.requests.RUnlock()
		next.ServeHTTP(w, r)
	})
}

func (s *server) announce(first *loaded) {
	s.Log.Info("listening", address("listen", s.osb), address("metrics_listen", s.status),
		address("tls_listen", s.osbTLS), address("webhook_listen", s.webhook),
		zap.Bool("tls", first.tls != nil), zap.Int("brokers", len(first.brokers)), zap.Bool("postgres", s.store.Shared()),
		zap.Bool("cluster", s.agent != nil), zap.String("version", s.Version))
	if s.Ready != nil {
		s.Ready(s.osb.Addr(), s.status.Addr())
	}
}

func address(key string, listener net.Listener) zap.Field {
	if listener == nil {
		return zap.Skip()
	}
	return zap.Stringer(key, listener.Addr())
}

// newHTTP sets no WriteTimeout, since a broker may take its time; the proxy sets a deadline as it answers.
func (s *server) newHTTP(handler http.Handler) *http.Server {
	errorLog, _ := zap.NewStdLogAt(s.Log, zap.WarnLevel) // The level is valid.
	return &http.Server{
		Handler: handler, ErrorLog: errorLog, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second,
		// Longer than clients keep idle connections, so that they are the ones to close them.
		IdleTimeout: 120 * time.Second,
	}
}

func closeHTTP(h *http.Server) { _ = h.Close() }

func (s *server) drain(ctx context.Context, main *http.Server) {
	s.draining.Store(true)
	s.Log.Info("draining", zap.Duration("delay", s.DrainDelay), zap.Duration("timeout", s.DrainTimeout))
	time.Sleep(s.DrainDelay)
	ctx, cancel := context.WithTimeout(ctx, s.DrainTimeout)
	defer cancel()
	if err := main.Shutdown(ctx); err != nil {
		s.Log.Warn("requests were still under way when the drain timeout passed; closing their connections")
		closeHTTP(main)
	}
}
