package cluster

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"osb-proxy/internal/config"
)

// Metrics is the series about the cluster. They exist, at zero, in a proxy that is in none.
type Metrics struct {
	agent atomic.Pointer[Agent]

	admitted, denied prometheus.Counter
	eventsDropped    prometheus.Counter
	detached         *prometheus.GaugeVec
	brokers          []*config.Broker
}

// NewMetrics registers the series.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	register := promauto.With(registry)
	admissions := register.NewCounterVec(prometheus.CounterOpts{
		Name: "osb_proxy_admissions_total", Help: "Edits of ServiceInstances that the webhook judged.",
	}, []string{"result"})
	m := &Metrics{
		admitted: admissions.WithLabelValues("admitted"),
		denied:   admissions.WithLabelValues("denied"),
		eventsDropped: register.NewCounter(prometheus.CounterOpts{
			Name: "osb_proxy_events_dropped_total", Help: "Kubernetes Events that could not be written.",
		}),
		detached: register.NewGaugeVec(prometheus.GaugeOpts{
			Name: "osb_proxy_registration_detached", Help: "1 if the broker's registration does not lead to the proxy.",
		}, []string{"broker"}),
	}
	register.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "osb_proxy_cluster_unreadable", Help: "1 while the cluster's ServiceInstances cannot be followed.",
	}, m.unreadable)
	return m
}

// SetBrokers makes the series of these brokers exist, and no others. It is not safe for concurrent use with itself.
func (m *Metrics) SetBrokers(brokers []*config.Broker) {
	for _, old := range m.brokers {
		if !slices.ContainsFunc(brokers, func(b *config.Broker) bool { return b.Name == old.Name }) {
			m.detached.DeleteLabelValues(old.Name)
		}
	}
	for _, b := range brokers {
		m.detached.WithLabelValues(b.Name)
	}
	m.brokers = brokers
}

func (m *Metrics) unreadable() float64 {
	agent := m.agent.Load()
	return asGauge(agent != nil && agent.instances.err() != nil)
}

func asGauge(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
