package metrics

import (
	"cmp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// otherParameter labels the parameters that no schema or rule names, and those past maxParameters.
const (
	otherParameter = "other"
	maxParameters  = 200
)

// codes is indexed by a status's first digit; "none" is a request that got no answer.
var codes = [...]string{"none", "none", "2xx", "3xx", "4xx", "5xx"}

// results is indexed as codes is.
var results = [len(codes)]string{"failed", "failed", "accepted", "failed", "rejected", "failed"}

func class(status int) int { return min(status/100, len(codes)-1) }

// LabelValues lists what each label can be, so that every series exists from the start.
type LabelValues struct{ Operations, Outcomes, RetryCauses, RetryResults, CatalogResults []string }

// Broker is the series of one broker in one mode, looked up ahead of the requests that use them.
type Broker struct {
	Instances, UnmatchedRules           prometheus.Gauge
	Stripped, Refused                   *ByParameter
	UnverifiedStrips, UnverifiedUpdates prometheus.Counter

	all        *Metrics
	name       string
	operations map[string]*operation
	overhead   prometheus.Observer
	updates    map[string]*[len(codes)]prometheus.Counter
}

type operation struct {
	action   prometheus.Counter
	requests [len(codes)]prometheus.Counter
	duration prometheus.Observer
}

// Broker creates a broker's series.
func (m *Metrics) Broker(name, mode string, values LabelValues) *Broker {
	b := &Broker{
		Instances: m.instances.WithLabelValues(name), UnmatchedRules: m.rulesWithNoPlan.WithLabelValues(name),
		Stripped: newByParameter(m.stripped, name, mode), Refused: newByParameter(m.refused, name, mode),
		UnverifiedStrips: m.unverifiedStrips.WithLabelValues(name, mode), UnverifiedUpdates: m.unverifiedUpdates.WithLabelValues(name, mode),
		all: m, name: name, overhead: m.overhead.WithLabelValues(name),
		operations: map[string]*operation{}, updates: map[string]*[len(codes)]prometheus.Counter{},
	}
	for _, op := range values.Operations {
		b.operations[op] = &operation{action: m.actions.WithLabelValues(op), duration: m.duration.WithLabelValues(name, op)}
		for i, code := range codes {
			b.operations[op].requests[i] = m.requests.WithLabelValues(name, op, code)
		}
	}
	for _, outcome := range values.Outcomes {
		b.updates[outcome] = new([len(codes)]prometheus.Counter)
		for i, result := range results {
			b.updates[outcome][i] = m.updates.WithLabelValues(name, mode, outcome, result)
		}
	}
	for _, cause := range values.RetryCauses {
		m.retries.WithLabelValues(name, cause)
	}
	for _, result := range values.RetryResults {
		m.retried.WithLabelValues(name, result)
	}
	for _, result := range values.CatalogResults {
		m.catalogs.WithLabelValues(name, result)
	}
	m.catalogTime.WithLabelValues(name)
	return b
}

// Request counts a finished request. status is 0 if the caller got no answer.
func (b *Broker) Request(operation string, status int, total, overhead time.Duration) {
	series := b.operations[operation]
	series.action.Inc()
	series.requests[class(status)].Inc()
	series.duration.Observe(total.Seconds())
	b.overhead.Observe(overhead.Seconds())
}

// Update counts an update.
func (b *Broker) Update(outcome string, status int) { b.updates[outcome][class(status)].Inc() }

// Retry counts one retry.
func (b *Broker) Retry(cause string) { b.all.retries.WithLabelValues(b.name, cause).Inc() }

// Retried counts a request that called for a retry.
func (b *Broker) Retried(result string) { b.all.retried.WithLabelValues(b.name, result).Inc() }

// Catalog counts a catalog read. good is true if it gave a catalog.
func (b *Broker) Catalog(result string, good bool) {
	b.all.catalogs.WithLabelValues(b.name, result).Inc()
	if good {
		b.all.catalogTime.WithLabelValues(b.name).SetToCurrentTime()
	}
}

// ByParameter is a counter with a bounded number of values for its parameter label.
type ByParameter struct {
	create   func(name string) prometheus.Counter
	mu       sync.Mutex
	counters map[string]prometheus.Counter
}

func newByParameter(vec *prometheus.CounterVec, broker, mode string) *ByParameter {
	create := func(name string) prometheus.Counter { return vec.WithLabelValues(broker, mode, name) }
	return &ByParameter{create: create, counters: map[string]prometheus.Counter{"": create(otherParameter)}}
}

// Inc counts one for a parameter. name is empty for one that no schema or rule names.
func (p *ByParameter) Inc(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counters[name] == nil && len(p.counters) <= maxParameters {
		p.counters[name] = p.create(name)
	}
	cmp.Or(p.counters[name], p.counters[""]).Inc()
}
