package server

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"
)

// statusHandler changes no state. Readiness depends on no broker and no database: taking a replica
// out of service would turn one fault into an outage for every broker, and for polls and binds.
func (s *server) statusHandler() http.Handler {
	router := mux.NewRouter()
	healthy := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") }
	router.HandleFunc("/healthz", healthy)
	router.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		healthy(w, r)
	})
	counting := &rate.Sometimes{Every: 1}
	if s.store.Shared() { // There, counting scans a table.
		counting = &rate.Sometimes{Interval: 30 * time.Second}
	}
	exposition := promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{})
	router.HandleFunc("/metrics", func(w http.ResponseWriter, r *http.Request) {
		counting.Do(func() { s.countInstances(r.Context()) })
		exposition.ServeHTTP(w, r)
	})
	return router
}

func (s *server) countInstances(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	counts, err := s.store.Counts(ctx)
	if err != nil {
		s.metrics.StoreReadFaults.Inc()
		return
	}
	s.proxy.SetInstances(counts)
}
