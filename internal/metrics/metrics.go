// Package metrics defines every Prometheus series. No label holds an id, a path or a name that a
// caller chose, and series whose labels are known exist from the start.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const namespace = "osb_proxy"

// Metrics is the series of one process.
type Metrics struct {
	StoreReadFaults, StoreWriteFaults prometheus.Counter
	StoreRepairs                      prometheus.Gauge
	HistoryDropped                    prometheus.Counter
	Unrouted                          prometheus.Counter

	actions                                 *prometheus.CounterVec
	reloadOK                                prometheus.Gauge
	reloads                                 *prometheus.CounterVec
	requests, updates                       *prometheus.CounterVec
	unverifiedStrips, unverifiedUpdates     *prometheus.CounterVec
	stripped, refused                       *prometheus.CounterVec
	retries, retried, catalogs              *prometheus.CounterVec
	duration, overhead                      *prometheus.HistogramVec
	catalogTime, instances, rulesWithNoPlan *prometheus.GaugeVec
	perBroker                               []*prometheus.MetricVec
}

// New registers the series of the process.
func New(registry prometheus.Registerer, version string) *Metrics {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m := &Metrics{}
	register := promauto.With(registry)
	track := func(vec *prometheus.MetricVec, labels []string) {
		if len(labels) > 0 && labels[0] == "broker" {
			m.perBroker = append(m.perBroker, vec)
		}
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := register.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
		track(vec.MetricVec, labels)
		return vec
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vec := register.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
		track(vec.MetricVec, labels)
		return vec
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		vec := register.NewHistogramVec(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}, labels)
		track(vec.MetricVec, labels)
		return vec
	}

	m.requests = counter("requests_total", "Requests, by the class of the status that the caller got.", "broker", "operation", "code")
	m.duration = histogram("request_duration_seconds", "Time from a request's arrival to its answer.",
		[]float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 60}, "broker", "operation")
	m.overhead = histogram("overhead_seconds", "The proxy's own share of that time: all but transfers, the broker and backoff.",
		[]float64{.0001, .00025, .0005, .001, .0025, .01, .05, .25, 1, 5}, "broker")
	m.updates = counter("updates_total", "Updates, by what the proxy decided and how they ended.", "broker", "mode", "outcome", "result")
	m.stripped = counter("parameters_stripped_total", "Paths stripped from updates, by top-level parameter.", "broker", "mode", "parameter")
	m.refused = counter("parameters_refused_total", "Paths for which an update was refused, by top-level parameter.", "broker", "mode", "parameter")
	m.unverifiedUpdates = counter("unverified_updates_total", "Updates that failed while a provision-only value could not be checked.", "broker", "mode")
	m.unverifiedStrips = counter("unverified_strips_total", "Paths stripped although their earlier value was unknown.", "broker", "mode")
	m.retries = counter("retries_total", "Tries after the first, by what the try before ran into.", "broker", "cause")
	m.retried = counter("retried_requests_total", "Requests that called for a retry, by how they ended.", "broker", "result")
	m.catalogs = counter("catalog_reads_total", "Catalogs relayed or fetched, by what became of them.", "broker", "result")
	m.catalogTime = gauge("catalog_last_success_timestamp_seconds", "When a good catalog was last seen; 0 if never.", "broker")
	m.instances = gauge("instances", "Instances on record.", "broker")
	m.rulesWithNoPlan = gauge("rules_unmatched", "Rules that match no plan in the broker's catalog.", "broker")

	faults := counter("store_faults_total", "Store operations that failed.", "operation")
	m.StoreReadFaults = faults.WithLabelValues("read")
	m.StoreWriteFaults = faults.WithLabelValues("write")
	m.StoreRepairs = gauge("store_repairs_pending", "Records with a change that waits in memory for the store to come back.").WithLabelValues()
	m.HistoryDropped = counter("history_dropped_total", "Decisions that were logged but left out of the stored history.").WithLabelValues()
	m.Unrouted = counter("unrouted_requests_total", "Requests under no broker's mount.").WithLabelValues()
	m.reloadOK = gauge("config_last_reload_successful", "1 if the configuration on disk is the one in use.").WithLabelValues()
	m.reloadOK.Set(1)
	m.reloads = counter("config_reloads_total", "Reloads of the configuration.", "result")
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	gauge("build_info", "Always 1.", "version", "goversion").WithLabelValues(version, runtime.Version()).Set(1)

	m.actions = register.NewCounterVec(prometheus.CounterOpts{
		Name: "osb_actions_total", Help: "Requests, under osb-broker-lib's action names.",
	}, []string{"action"})
	return m
}

// Reloaded counts a reload.
func (m *Metrics) Reloaded(ok bool) {
	if ok {
		m.reloads.WithLabelValues("success").Inc()
		m.reloadOK.Set(1)
	} else {
		m.reloads.WithLabelValues("failure").Inc()
		m.reloadOK.Set(0)
	}
}

// Forget drops the series of a broker that is no longer served.
func (m *Metrics) Forget(broker string) {
	for _, vec := range m.perBroker {
		vec.DeletePartialMatch(prometheus.Labels{"broker": broker})
	}
}
