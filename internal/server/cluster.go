package server

import (
	"context"
	"net/http"
	"time"

	"osb-proxy/internal/cluster"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// registrationsWait bounds how long the start waits for the caBundles, without which a broker's
// certificate may not be trusted.
const registrationsWait = 2 * time.Second

// joinCluster makes the agent, if the flags ask for one.
func (s *server) joinCluster() error {
	s.clusterMetrics = cluster.NewMetrics(s.registry)
	if s.Cluster == (cluster.Access{}) {
		return nil
	}
	client, err := cluster.Connect(s.Cluster)
	if err != nil {
		return err
	}
	o := cluster.AgentOptions{Client: client, Log: s.Log, Metrics: s.clusterMetrics}
	if s.WebhookListen != "" {
		o.Records = s
	}
	s.agent = cluster.NewAgent(o)
	return nil
}

// Record implements cluster.Records.
func (s *server) Record(ctx context.Context, broker, instanceID string) (*record.Record, record.Fingerprinter, error) {
	key := store.NewKey(broker, instanceID)
	stored, err := s.ledger.Get(ctx, key)
	return stored, s.ledger.Key().For(key.Instance), err
}

func (s *server) awaitRegistrations(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, registrationsWait)
	defer cancel()
	s.agent.AwaitRegistrations(ctx)
}

// registrationsChanged never signals outside a cluster.
func (s *server) registrationsChanged() <-chan struct{} {
	if s.agent == nil {
		return nil
	}
	return s.agent.RegistrationsChanged()
}

func (s *server) webhooks() http.Handler {
	if s.agent == nil {
		return http.NotFoundHandler()
	}
	return s.agent.Webhooks()
}

// configure gives the proxy the loaded brokers, with what their registrations add.
func (s *server) configure() {
	brokers := s.loaded.Load().brokers
	if s.agent != nil {
		brokers = s.agent.Configure(brokers)
	}
	s.clusterMetrics.SetBrokers(brokers)
	s.proxy.Configure(brokers)
}

// untunnel restores the credentials of attach's request, which has come through the API server.
func untunnel(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if authorization, found := r.Header[cluster.TunnelledAuthorization]; found {
			r.Header["Authorization"] = authorization
			delete(r.Header, cluster.TunnelledAuthorization)
		}
		next.ServeHTTP(w, r)
	})
}
