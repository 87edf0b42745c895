package proxy

import (
	"net/http"
	"time"

	"osb-proxy/internal/catalog"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

// refusalAge is the oldest that a catalog should be when it is the ground for a refusal.
const refusalAge = 10 * time.Second

var errNoCatalog = osb.Unavailable("CatalogUnavailable",
	"osb-proxy cannot read the broker's catalog, which this update depends on. The update was not sent; try again.")

// relayCatalog always asks the broker, and learns from the answer in passing.
func (x *exchange) relayCatalog() (*http.Response, error) {
	resp, err := x.forward(x.body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	if err := x.broker.catalogs.Learn(x.ctx, x.route.Prefix, resp); err != nil {
		upstream.Discard(resp)
		return nil, x.unreachable(err)
	}
	return resp, nil
}

// knownCatalog returns the last good catalog, or nil, without asking the broker.
func (x *exchange) knownCatalog() *schema.Catalog {
	if known := x.broker.catalogs.Get(x.route.Prefix); known != nil {
		return known.Catalog
	}
	return nil
}

func (x *exchange) askCatalog(patient bool) (*http.Response, error) {
	b := x.broker
	return x.ask(outgoing{
		method: http.MethodGet, path: x.route.CatalogPath(), header: x.ownHeader(),
		via: catalog.Fetcher{Cache: b.catalogs, Prefix: x.route.Prefix, Next: b.once, Lifetime: b.proxy.lifetime},
	}, patient)
}

// catalogFor returns the catalog to decide an update with, which may be nil. It fetches one if there
// is none, if it is older than maxAge, or if it lacks a plan that the update involves.
func (x *exchange) catalogFor(r *osb.Request, recordedPlan string, maxAge time.Duration) (*schema.Catalog, error) {
	lacks := func(known *catalog.Copy) bool {
		if known == nil {
			return true
		}
		service := known.Catalog.Service(r.ServiceID)
		missing := func(id string) bool { return id != "" && service.Plan(id) == nil }
		return service == nil || missing(r.PlanID) || missing(r.PreviousPlanID) || r.PreviousPlanID == "" && missing(recordedPlan)
	}
	known := x.broker.catalogs.Get(x.route.Prefix)
	lacking := lacks(known)
	// Without parameters there is nothing to strip. And where the broker is known to publish no
	// catalog, one that is down changes nothing.
	depends := lacking && len(r.Parameters) > 0 && !x.broker.Observe && (known == nil || known.Catalog != nil)
	down := known != nil && known.Failing
	if known == nil || (lacking || x.start.Sub(known.Checked) > maxAge) && known.MayRefetch() {
		resp, err := x.askCatalog(depends)
		if code := status(resp); (code == http.StatusUnauthorized || code == http.StatusForbidden) && !x.broker.Observe {
			return nil, relay{resp}
		}
		known = x.broker.catalogs.Get(x.route.Prefix)
		down = catalog.Down(resp, err) || known == nil && resp.StatusCode == http.StatusOK
		upstream.Discard(resp)
	}
	switch {
	case depends && down && lacks(known):
		return nil, errNoCatalog
	case known == nil:
		return nil, nil //nolint:nilnil // A nil catalog says nothing.
	}
	return known.Catalog, nil
}
