package proxy

import (
	"sync/atomic"

	"go.uber.org/zap"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/budget"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/config"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/schema"
)

// mount serves one version of one broker's configuration.
type mount struct {
	*lasting
	config    *config.Broker
	proxy     *Proxy
	log       *zap.Logger
	metrics   *metrics.Broker
	clients   clients
	link      *broker.Link
	lifecycle *lifecycle.Broker
}

// lasting is the part of a mount that survives a reload, as long as the broker's URL stays.
type lasting struct {
	current  atomic.Pointer[mount]
	catalogs *catalog.Cache
	// Callers who may be strangers have a share of their own, so that they cannot crowd out the platform.
	trusted, strangers *budget.Share
}

// sharesPerBroker counts trusted and strangers.
const sharesPerBroker = 2

func newMount(p *Proxy, c *config.Broker, earlier *mount) *mount {
	m := &mount{
		config: c, proxy: p, log: p.Log.With(zap.String("broker", c.Name)), clients: newClients(c.Clients),
		metrics: p.Metrics.Broker(c.Name, lifecycle.Mode(c.Observe), labelValues), link: broker.NewLink(c),
	}
	if earlier != nil && earlier.config.URL.String() == c.URL.String() {
		m.lasting = earlier.lasting
	} else {
		m.lasting = newLasting(p)
	}
	var transport broker.Transport = m.link
	if p.Tracer != nil {
		transport = tracedTransport{p.Tracer, transport}
	}
	m.lifecycle = &lifecycle.Broker{
		Config: c, Client: broker.NewClient(transport, m), Catalogs: m.catalogs, Ledger: p.Ledger, Platform: p.Platform,
		Reporters: append([]lifecycle.Reporter{m}, p.Reporters...),
	}
	m.current.Store(m)
	m.checkRules()
	return m
}

func newLasting(p *Proxy) *lasting {
	l := &lasting{trusted: p.memory.NewShare(), strangers: p.memory.NewShare()}
	l.catalogs = catalog.New(p.lifetime, func(result catalog.Result, read *schema.Catalog) { l.current.Load().reportCatalog(result, read) })
	return l
}

// checkRules reports the rules that match no plan in any catalog seen so far.
func (m *mount) checkRules() {
	catalogs := m.catalogs.All()
	if len(catalogs) == 0 {
		return
	}
	policy := &m.config.Policy
	unmatched := policy.UnmatchedRules(catalogs...)
	m.metrics.UnmatchedRules.Set(float64(len(unmatched)))
	for _, i := range unmatched {
		m.log.Warn("a rule matches no plan", zap.String("rule", config.RuleKey(i)),
			zap.String("service", policy.Rules[i].Service), zap.String("plan", policy.Rules[i].Plan))
	}
}
