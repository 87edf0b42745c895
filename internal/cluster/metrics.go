package cluster

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is the series about the cluster. They exist, at zero, in a proxy that is in none.
type Metrics struct {
	agent atomic.Pointer[Agent]

	admitted, denied prometheus.Counter
	eventsDropped    prometheus.Counter
	detached         *prometheus.GaugeVec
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

// AddBroker makes a broker's series exist.
func (m *Metrics) AddBroker(name string) { m.detached.WithLabelValues(name) }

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
