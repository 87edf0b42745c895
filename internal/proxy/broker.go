package proxy

import (
	"net/http"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/config"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

// broker serves one version of one broker's configuration.
type broker struct {
	*config.Broker
	*memory
	proxy     *Proxy
	mode      string
	basePath  string // Escaped.
	log       *zap.Logger
	metrics   *metrics.Broker
	clients   clients
	transport *upstream.Transport
	// once makes a single try.
	once http.RoundTripper
}

// memory is what the proxy has learned about a broker. It survives a reload that keeps the URL.
type memory struct {
	current           atomic.Pointer[broker]
	catalogs          *catalog.Cache
	limit             *retry.Limit
	standings         standings
	requests, answers *buffer.Budget
}

func newBroker(p *Proxy, c *config.Broker, earlier *broker) *broker {
	b := &broker{
		Broker: c, proxy: p, mode: "enforce", basePath: c.URL.EscapedPath(),
		log: p.Log.With(zap.String("broker", c.Name)), clients: newClients(c.Clients),
	}
	if c.Observe {
		b.mode = "observe"
	}
	b.metrics = p.Metrics.Broker(c.Name, b.mode)
	if earlier != nil && earlier.URL.String() == c.URL.String() {
		b.memory = earlier.memory
	} else {
		b.memory = newMemory(p)
	}
	b.transport = upstream.New(c, b.answers)
	if b.once = b.transport; p.Tracer != nil {
		b.once = tracedTransport{p.Tracer, b.transport}
	}
	b.current.Store(b)
	b.checkRules()
	return b
}

func newMemory(p *Proxy) *memory {
	m := &memory{
		limit:    retry.NewLimit(),
		requests: buffer.NewBudget(p.requests, requestsSmall/2, requestsLarge/2),
		answers:  buffer.NewBudget(p.answers, answersSmall/2, answersLarge/2),
	}
	m.catalogs = catalog.New(p.catalogs, func(result catalog.Result, read *schema.Catalog) { m.current.Load().catalogRead(result, read) })
	return m
}

func (b *broker) catalogRead(result catalog.Result, read *schema.Catalog) {
	b.metrics.Catalog(result)
	switch result {
	case catalog.Changed:
		b.log.Info("catalog learned", zap.Int("services", len(read.Services)))
		b.checkRules()
	case catalog.Unreadable:
		b.log.Warn("the catalog is not OSB JSON of up to 64 MiB; the last good copy and the rules still apply")
	case catalog.Unchanged, catalog.Missing, catalog.Failed:
	}
}

// checkRules reports the rules that match no plan in any catalog seen so far.
func (b *broker) checkRules() {
	var unmatched []int
	for i, read := range b.catalogs.All() {
		here := b.Policy.UnmatchedRules(read)
		if i == 0 {
			unmatched = here
		}
		unmatched = slices.DeleteFunc(slices.Clone(unmatched), func(rule int) bool { return !slices.Contains(here, rule) })
	}
	b.metrics.UnmatchedRules.Set(float64(len(unmatched)))
	for _, i := range unmatched {
		rule := b.Policy.Rules[i]
		b.log.Warn("a rule matches no plan", zap.String("rule", config.RuleKey(i)), zap.String("service", rule.Service), zap.String("plan", rule.Plan))
	}
}
