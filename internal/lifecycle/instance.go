package lifecycle

import (
	"context"
	"errors"
	"net/http"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

const tooDeep = "A parameter nests deeper than 128 levels."

// Provision creates an instance and its record. It never waits for the catalog, and does without the
// store: with no record nothing is known, which is safe.
func (b *Broker) Provision(ctx context.Context, c *Call) (*osb.Answer, error) {
	request, identity := b.parse(c)
	state, err := b.provisioned(c, request)
	if errors.Is(err, osb.ErrTooDeep) && !b.Config.Observe {
		return nil, osb.OverLimit(osb.Provision, tooDeep)
	}
	if err := b.admitWrite(c, state.Parameters.Size()); err != nil {
		return nil, err
	}
	change := record.Change{Plan: state.Plan, Parameters: state.Parameters, Replaces: true}
	op := ledger.NewOperation(c.Key, record.Intent{Identity: identity, Change: change})

	// A record may be left from an instance that was deleted behind the proxy's back.
	stale, storeErr := b.read(ctx, c)
	if c.Trusted {
		b.Ledger.Supersede(c.Key)
	}
	guardsRecord := c.Trusted && (stale != nil || storeErr != nil)
	if guardsRecord {
		b.writeAhead(ctx, op, storeErr != nil)
	}

	result := b.forward(ctx, c, nil)
	switch {
	case result.Answer.IsSuccess():
		b.Ledger.Supersede(c.Key)
		b.Ledger.Provisioned(ctx, op, result.Answer.Status == http.StatusOK)
	case guardsRecord:
		b.end(ctx, op, result)
	}
	return outcome(result)
}

// provisioned returns the state that a provision asks for. A body that cannot be read asks for an unknown one.
func (b *Broker) provisioned(c *Call, request *osb.Request) (record.State, error) {
	if request == nil {
		return record.State{}, osb.ErrOpaque
	}
	for _, parameter := range request.Parameters {
		if err := osb.Check(parameter.Raw); err != nil {
			return record.State{}, err
		}
	}
	known := b.Catalogs.Get(variantOf(c)).Catalog
	return filter.Provisioned(request, known, &b.Config.Policy, b.Ledger.Key().For(c.Key.Instance)), nil
}

// admitWrite checks that there is room for a call that holds this many values and may change a record.
func (b *Broker) admitWrite(c *Call, values int) error {
	const valueCost = 256
	switch {
	case b.Ledger.IsFull():
		return errQueueFull
	case c.Request.Memory.Grow(values*valueCost) != nil:
		return ErrProxyBusy
	}
	return nil
}

// Deprovision drops the record when the instance is gone. Until then it stays as it is.
func (b *Broker) Deprovision(ctx context.Context, c *Call) (*osb.Answer, error) {
	b.setTerms(c, c.queried("service_id"))
	if err := b.admitWrite(c, 0); err != nil {
		return nil, err
	}
	if c.Trusted {
		b.Ledger.Supersede(c.Key)
	}
	result := b.forward(ctx, c, nil)
	op := ledger.NewOperation(c.Key, record.Intent{Identity: record.Identity{Prefix: c.Route.Scope()}, Deletes: true})
	switch {
	case result.Answer.IsSuccess():
		b.Ledger.Supersede(c.Key)
		b.end(ctx, op, result)
	case result.Answer.StatusOrZero() == http.StatusGone:
		b.Ledger.End(ctx, op, ledger.Succeeded, "")
	}
	return outcome(result)
}

// Poll ends the operation that was running when the poll set out. Reading the record first is what
// keeps a late answer about one operation from settling the next.
func (b *Broker) Poll(ctx context.Context, c *Call) (*osb.Answer, error) {
	b.setTerms(c, "")
	op, running := b.polled(ctx, c)
	result := b.forward(ctx, c, nil)
	if !running {
		return outcomeOrStream(c, result)
	}
	state := ""
	switch status := result.Answer.StatusOrZero(); {
	case status == http.StatusOK:
		state = result.Answer.Reply().State
	case status == http.StatusGone && op.Deletes:
		state = osb.Succeeded
	}
	if state == osb.Succeeded || state == osb.Failed {
		b.Ledger.Polled(ctx, c.Key, op.ID, state == osb.Succeeded)
	}
	return outcomeOrStream(c, result)
}

// polled returns the running operation that a poll asks about, without the state that it holds.
func (b *Broker) polled(ctx context.Context, c *Call) (record.Operation, bool) {
	rec, _ := b.Ledger.Get(ctx, c.Key) // If the store is down, the operation's changes stay unknown.
	rec = rec.Under(c.Route.Scope())
	if rec.Settled() {
		return record.Operation{}, false
	}
	op, running := rec.Polled(b.Ledger.Key().For(c.Key.Instance).Token(c.queried("operation")))
	op.After = record.State{}
	return op, running
}

// Bind reads the body only for who is calling and which service it is for.
func (b *Broker) Bind(ctx context.Context, c *Call) (*osb.Answer, error) {
	b.parse(c)
	return outcome(b.forward(ctx, c, nil))
}
