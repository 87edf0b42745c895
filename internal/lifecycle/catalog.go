package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"time"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/budget"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/osb"
)

// briefWait is how long an update waits for something that it can be forwarded without.
const briefWait = 2 * time.Second

func variantOf(c *Call) catalog.Variant {
	return catalog.Variant{Prefix: c.Route.Prefix, Version: osb.FirstValue(c.Request.Header, osb.HeaderVersion), Credential: c.Credential}
}

// Catalog always asks the broker, and learns from the answer in passing.
func (b *Broker) Catalog(ctx context.Context, c *Call) (*osb.Answer, error) {
	b.setTerms(c, "")
	result := b.forward(ctx, c, nil)
	err := catalogError(result.Err)
	if result.Answer.StatusOrZero() == http.StatusOK || errors.Is(err, catalog.ErrTooLarge) {
		b.Catalogs.Learn(variantOf(c), result.Answer, err)
	}
	return outcomeOrStream(c, result)
}

func catalogError(err error) error {
	if failedAs(err, broker.TooLarge) {
		return catalog.ErrTooLarge
	}
	return err
}

// refreshCatalog fetches the caller's catalog, and waits up to wait for it. The fetch may outlive the
// call, so it has a session and memory of its own.
func (b *Broker) refreshCatalog(ctx context.Context, c *Call, wait time.Duration) *catalog.Copy {
	session := broker.Session{Client: c.Client, Route: c.Route, Arrived: time.Now(), Window: min(c.Window, briefWait)}
	session.Request = broker.Request{Header: c.Request.Header, Memory: &budget.Lease{Share: c.Request.Memory.Share}}
	defer func(start time.Time) { c.Away += time.Since(start) }(time.Now())
	return b.Catalogs.Refresh(ctx, variantOf(c), wait, func(ctx context.Context) (*osb.Answer, error) {
		defer session.Request.Memory.Release()
		if err := session.Request.Memory.Grow(budget.RequestCost); err != nil {
			return nil, err
		}
		answer, err := session.Catalog(ctx)
		return answer, catalogError(err)
	})
}
