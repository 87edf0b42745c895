// Package server runs the proxy as a process: its listeners, reloads, readiness and draining.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"osb-proxy/internal/admin"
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
	TLS                   TLSFiles
	Store                 store.Options
	// NoSocket leaves the data folder alone; it is for PostgreSQL.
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

type server struct {
	Options
	store    *store.Store
	registry *prometheus.Registry
	metrics  *metrics.Metrics
	proxy    *proxy.Proxy
	loaded   atomic.Pointer[loaded]
	draining atomic.Bool
}

// Run serves until ctx ends, and then drains. An error from start-up says what to do.
func Run(ctx context.Context, o Options) (err error) {
	first, err := o.load()
	if err != nil {
		return err
	}
	osbListener, err := listen(ctx, "--listen", o.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = osbListener.Close() }()
	statusListener, err := listen(ctx, "--metrics-listen", o.MetricsListen)
	if err != nil {
		return err
	}
	defer func() { _ = statusListener.Close() }()

	s := &server{Options: o, registry: prometheus.NewRegistry()}
	if s.store, err = store.Open(ctx, o.Store); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.store.Close()) }()
	control, err := s.controlSocket(ctx)
	if err != nil {
		return err
	}
	tracer, stopTracing, err := startTracing(ctx, o.Log, o.Version)
	if err != nil {
		return err
	}
	defer stopTracing()

	s.metrics = metrics.New(s.registry, o.Version)
	records := ledger.New(s.store, o.Log, s.metrics)
	s.proxy = proxy.New(proxy.Options{Ledger: records, Log: o.Log, Metrics: s.metrics, Tracer: tracer})
	defer s.proxy.Close()
	s.apply(ctx, first)

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { records.Run(background) })
	workers.Go(func() { s.watch(background) })

	failed := make(chan error, 3)
	serve := func(listener net.Listener, handler http.Handler) *http.Server {
		h := s.newHTTP(handler)
		workers.Go(func() { failed <- h.Serve(listener) })
		return h
	}
	defer closeHTTP(serve(statusListener, s.statusHandler()))
	if control != nil {
		defer closeHTTP(serve(control, admin.Service{Store: s.store, Flush: records.Flush}))
	}
	var requests sync.RWMutex // Each handler holds it, so that the store outlives them all.
	main := serve(s.secure(osbListener), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.RLock()
		defer requests.RUnlock()
		s.proxy.ServeHTTP(w, r)
	}))
	o.Log.Info("listening", zap.Stringer("listen", osbListener.Addr()), zap.Stringer("metrics_listen", statusListener.Addr()),
		zap.Bool("tls", first.tls != nil), zap.Int("brokers", len(first.brokers)), zap.Bool("postgres", s.store.Shared()),
		zap.String("version", o.Version))
	if o.Ready != nil {
		o.Ready(osbListener.Addr(), statusListener.Addr())
	}

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.drain(background, main)
	requests.Lock()
	defer requests.Unlock()
	return err
}

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the address %s is already in use: stop what listens there, or choose another with %s", address, flag)
	case err != nil:
		return nil, fmt.Errorf("cannot listen: %w; give %s as host:port, such as 127.0.0.1:8080", err, flag)
	}
	return listener, nil
}

// controlSocket returns nil if there is to be none.
func (s *server) controlSocket(ctx context.Context) (listener net.Listener, err error) {
	if s.NoSocket {
		return nil, nil //nolint:nilnil // No socket is no error.
	}
	if err = os.MkdirAll(s.Store.DataDir, 0o700); err == nil {
		listener, err = admin.Listen(ctx, s.Store.DataDir)
	}
	if err != nil && !errors.Is(err, admin.ErrTaken) { // Replicas may share a folder; any of them will do.
		return nil, fmt.Errorf("cannot create the control socket: %w; fix the data folder's permissions or choose another with --data-dir", err)
	}
	return listener, nil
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
	if main.Shutdown(ctx) != nil {
		s.Log.Warn("requests were still under way when the drain timeout passed; closing their connections")
		closeHTTP(main)
	}
}
