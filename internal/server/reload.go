package server

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/config"
)

const (
	watchEvery = time.Second
	// settleTime lets a writer finish. Half a broker file can be valid, and lack its auth section.
	settleTime = 200 * time.Millisecond
)

// loaded is everything that is read from files.
type loaded struct {
	inputs  *config.Inputs
	brokers []*config.Broker
	// tls and webhookTLS are nil if they are not in use.
	tls, webhookTLS *tls.Config
}

// load returns what it has read even with an error, so that those files can be watched.
func (o *Options) load() (*loaded, error) {
	l := &loaded{inputs: new(config.Inputs)}
	var err error
	if o.ConfigPath != "" {
		l.brokers, err = l.inputs.Load(o.ConfigPath)
	} else {
		l.brokers, err = l.inputs.LoadFlags(o.BrokerURL, o.BrokerFlags)
	}
	if err != nil {
		return l, err
	}
	l.tls, err = o.TLS.load(l.inputs, "--tls")
	if err != nil {
		return l, err
	}
	l.webhookTLS, err = o.WebhookTLS.load(l.inputs, "--webhook")
	return l, err
}

func (s *server) apply(ctx context.Context, l *loaded) {
	s.loaded.Store(l)
	s.configure()
	names := make([]string, len(l.brokers))
	for i, b := range l.brokers {
		names[i] = b.Name
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := s.store.SetBrokers(ctx, names); err != nil {
		s.Log.Warn("cannot note the broker names in the store; commands may need --broker", zap.Error(err))
	}
	for _, name := range names {
		s.ledger.RecallTrust(ctx, name)
	}
	recorded, _ := s.store.Counts(ctx) // This is only for the warning.
	for name, count := range recorded {
		if !slices.Contains(names, name) {
			s.Log.Warn("the store has records of a broker that is not served; if it was renamed, give it its old name back or adopt again",
				zap.String("broker", name), zap.Int("records", count))
		}
	}
}

// watch reloads on request and when any file changes, and follows the registrations.
func (s *server) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	watched := s.loaded.Load().inputs
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.registrationsChanged():
			s.configure()
		case <-s.Reload:
			next, err := s.load()
			watched = next.inputs
			s.finishReload(ctx, next, err)
		case <-ticker.C:
			if !watched.Changed() {
				continue
			}
			next, err := s.load()
			time.Sleep(settleTime)
			if next.inputs.Changed() {
				continue
			}
			watched = next.inputs
			s.finishReload(ctx, next, err)
		}
	}
}

// finishReload keeps what is in use if loading has failed.
func (s *server) finishReload(ctx context.Context, next *loaded, err error) {
	if err == nil {
		s.apply(ctx, next)
		s.Log.Info("configuration reloaded", zap.Int("brokers", len(next.brokers)))
	} else {
		s.Log.Error("the reload failed; the configuration in use stays", zap.Strings("problems", strings.Split(err.Error(), "\n")))
	}
	s.metrics.Reloaded(err == nil)
}
