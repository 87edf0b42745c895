package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"osb-proxy/internal/catalog"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
)

// Outcomes of updates that the filter never decided on.
const (
	// Opaque bodies are forwarded as they are.
	Opaque filter.Outcome = "opaque"
	// Undecided updates were answered before a decision could be acted on.
	Undecided filter.Outcome = "undecided"
)

// otherParameter labels the parameters that no schema or rule names, and those past maxParameters.
const (
	otherParameter = "other"
	maxParameters  = 200
)

// codes is indexed by a status's first digit; "none" is a request that got no answer.
var codes = [...]string{"none", "", "2xx", "3xx", "4xx", "5xx"}

// Broker is the series of one broker in one mode, looked up ahead of the requests that use them.
type Broker struct {
	Instances, UnmatchedRules prometheus.Gauge

	all               *Metrics
	name              string
	requests          [osb.Operations][len(codes)]prometheus.Counter
	duration          [osb.Operations]prometheus.Observer
	overhead          prometheus.Observer
	updates           map[update]prometheus.Counter
	stripped, refused *byParameter
	unverified        prometheus.Counter
}

type update struct {
	outcome filter.Outcome
	result  string
}

// Broker creates a broker's series.
func (m *Metrics) Broker(name, mode string) *Broker {
	b := &Broker{
		Instances: m.instances.WithLabelValues(name), UnmatchedRules: m.rulesWithNoPlan.WithLabelValues(name),
		all: m, name: name, overhead: m.overhead.WithLabelValues(name), updates: map[update]prometheus.Counter{},
		stripped: newByParameter(m.stripped, name, mode), refused: newByParameter(m.refused, name, mode),
		unverified: m.unverified.WithLabelValues(name, mode),
	}
	for op := range osb.Operations {
		b.duration[op] = m.duration.WithLabelValues(name, op.String())
		for i, code := range codes {
			if code != "" {
				b.requests[op][i] = m.requests.WithLabelValues(name, op.String(), code)
			}
		}
	}
	for _, outcome := range []filter.Outcome{filter.Untouched, filter.Filled, filter.Stripped, filter.Refused, Opaque, Undecided} {
		for _, result := range []string{"accepted", "rejected", "failed"} {
			b.updates[update{outcome, result}] = m.updates.WithLabelValues(name, mode, string(outcome), result)
		}
	}
	for cause := retry.NotSent; cause < retry.Causes; cause++ {
		m.retries.WithLabelValues(name, cause.String())
	}
	for _, result := range []retry.Result{retry.Recovered, retry.Exhausted, retry.OverLimit, retry.Abandoned} {
		m.retried.WithLabelValues(name, string(result))
	}
	for _, result := range []catalog.Result{catalog.Changed, catalog.Unchanged, catalog.Unreadable, catalog.Missing, catalog.Failed} {
		m.catalogs.WithLabelValues(name, string(result))
	}
	m.catalogTime.WithLabelValues(name)
	return b
}

// Request counts a finished request. status is 0 if the caller got no answer.
func (b *Broker) Request(op osb.Operation, status int, total, overhead time.Duration) {
	class := min(status/100, len(codes)-1)
	if class == 1 {
		class = 0
	}
	b.all.actions[op].Inc()
	b.requests[op][class].Inc()
	b.duration[op].Observe(total.Seconds())
	b.overhead.Observe(overhead.Seconds())
}

// Update counts an update and what was done with its parameters.
func (b *Broker) Update(outcome filter.Outcome, status int, findings []filter.Finding) {
	result := "failed"
	switch status / 100 {
	case 2:
		result = "accepted"
	case 4:
		result = "rejected"
	}
	b.updates[update{outcome, result}].Inc()
	for _, f := range findings {
		switch {
		case f.Action == filter.Refuse:
			b.refused.counter(f.Name).Inc()
		case f.Action == filter.Strip && outcome == filter.Stripped:
			if b.stripped.counter(f.Name).Inc(); f.Change == filter.Unverified {
				b.unverified.Inc()
			}
		}
	}
}

// Retry counts one retry.
func (b *Broker) Retry(cause retry.Cause) {
	b.all.retries.WithLabelValues(b.name, cause.String()).Inc()
}

// Retried counts a request that called for a retry.
func (b *Broker) Retried(result retry.Result) {
	b.all.retried.WithLabelValues(b.name, string(result)).Inc()
}

// Catalog counts a catalog read.
func (b *Broker) Catalog(result catalog.Result) {
	b.all.catalogs.WithLabelValues(b.name, string(result)).Inc()
	if result == catalog.Changed || result == catalog.Unchanged {
		b.all.catalogTime.WithLabelValues(b.name).SetToCurrentTime()
	}
}

type byParameter struct {
	create   func(name string) prometheus.Counter
	other    prometheus.Counter
	mu       sync.Mutex
	counters map[string]prometheus.Counter
}

func newByParameter(vec *prometheus.CounterVec, broker, mode string) *byParameter {
	create := func(name string) prometheus.Counter { return vec.WithLabelValues(broker, mode, name) }
	return &byParameter{create: create, other: create(otherParameter), counters: map[string]prometheus.Counter{}}
}

func (p *byParameter) counter(name string) prometheus.Counter {
	p.mu.Lock()
	defer p.mu.Unlock()
	counter, ok := p.counters[name]
	switch {
	case ok:
	case name == "" || len(p.counters) == maxParameters:
		counter = p.other
	default:
		counter = p.create(name)
		p.counters[name] = counter
	}
	return counter
}
