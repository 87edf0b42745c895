package proxy

import (
	"math/rand/v2"
	"net/http"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/upstream"
)

func (x *exchange) ledger() *ledger.Ledger { return x.broker.proxy.Ledger }

func (x *exchange) fingerprinter() record.Fingerprinter { return x.ledger().Fingerprinter(x.key) }

func newOperation(after record.State) record.Operation {
	return record.Operation{ID: rand.Uint64(), Stage: record.Sent, Started: time.Now(), After: after} //nolint:gosec // Unique, not secret.
}

func forget(*record.Record) *record.Record { return nil }

// mayHaveLanded reports whether the broker may have acted on a request that it did not accept.
// A caller follows a redirect on its own, perhaps around the proxy.
func (x *exchange) mayHaveLanded(resp *http.Response) bool {
	return x.call.Landed || status(resp)/100 == 3
}

// outcome returns the edit that ends or advances a pending operation, given the broker's answer.
func (x *exchange) outcome(op record.Operation, resp *http.Response) ledger.Edit {
	now := time.Now()
	switch {
	case status(resp) == http.StatusAccepted:
		op.Stage, op.Token = record.Running, x.fingerprinter().Token(upstream.Reply(resp).Operation)
	case accepted(resp):
		return func(r *record.Record) *record.Record { return r.Advance(op, now).Succeeded(op.ID, now) }
	case x.mayHaveLanded(resp):
		op.Stage = record.Lost
	default:
		return func(r *record.Record) *record.Record { return r.Rejected(op.ID) }
	}
	return func(r *record.Record) *record.Record { return r.Advance(op, now) }
}

// provision never depends on the store or the catalog: without a record, nothing is known, which is safe.
func (x *exchange) provision() (*http.Response, error) {
	request, err := x.parse()
	if err != nil {
		return nil, err
	}
	var op record.Operation
	service := ""
	if request != nil {
		service = request.ServiceID
		op = newOperation(filter.Provisioned(request, x.knownCatalog(), &x.broker.Policy, x.fingerprinter()))
	} else {
		op = newOperation(record.State{})
	}
	// A record may be left from an instance that was deleted behind the proxy's back.
	stale, storeErr := x.ledger().Get(x.ctx, x.key)
	if stale != nil {
		if err := x.screen(); err != nil {
			return nil, err
		}
	}
	noted := stale != nil && x.trusted()
	if noted {
		storeErr = x.ledger().Write(x.ctx, x.key, func(r *record.Record) *record.Record { return r.Begin(service, op, stale) })
	}

	resp, err := x.forward(x.body)
	now, after := time.Now(), op.After
	replace := func(*record.Record) *record.Record {
		return &record.Record{Service: service, Updated: now, State: after}
	}
	// A 200 says that the instance existed, and a write that comes late may find a newer record.
	merge := func(r *record.Record) *record.Record {
		next := replace(r)
		if r != nil {
			next.State = r.Known().Intersect(after)
		}
		return next
	}
	switch {
	case status(resp) == http.StatusOK:
		x.ledger().Record(x.ctx, x.key, merge)
	case accepted(resp):
		if x.ledger().Write(x.ctx, x.key, replace) != nil {
			x.ledger().Owe(x.key, merge)
		}
	case storeErr != nil && x.mayHaveLanded(resp) && x.trusted():
		x.ledger().Owe(x.key, forget)
	case noted:
		x.ledger().Record(x.ctx, x.key, x.outcome(op, resp))
	}
	return resp, err
}

// deprovision drops the record when the instance is gone. Until then it stays as it is.
func (x *exchange) deprovision() (*http.Response, error) {
	x.selectProfile(x.r.URL.Query().Get("service_id"))
	resp, err := x.forward(x.body)
	switch code := status(resp); {
	case code == http.StatusAccepted:
		op := newOperation(record.State{})
		op.Deletes = true
		advance := x.outcome(op, resp)
		x.ledger().Record(x.ctx, x.key, func(r *record.Record) *record.Record {
			if r == nil {
				return nil
			}
			return advance(r.Begin("", op, r))
		})
	case accepted(resp), code == http.StatusGone:
		x.ledger().Record(x.ctx, x.key, forget)
	}
	return resp, err
}

// poll ends the operation that was running when the poll set out. Reading the record first is what
// keeps a late answer about one operation from settling the next.
func (x *exchange) poll() (*http.Response, error) {
	before, _ := x.ledger().Get(x.ctx, x.key) // If the store is down, the operation's changes stay unknown.
	resp, err := x.forward(x.body)
	if err != nil || before.Settled() {
		return resp, err
	}
	token := x.fingerprinter().Token(x.r.URL.Query().Get("operation"))
	op, running := before.Polled(token)
	state := ""
	if resp.StatusCode == http.StatusOK {
		state = upstream.Reply(resp).State
	} else if resp.StatusCode == http.StatusGone && op.Deletes {
		state = osb.Succeeded
	}
	if running && (state == osb.Succeeded || state == osb.Failed) {
		now := time.Now()
		x.ledger().Record(x.ctx, x.key, func(r *record.Record) *record.Record {
			switch newest, ok := r.Polled(token); {
			case !ok || newest.ID != op.ID:
				return r
			case state == osb.Failed:
				return r.Failed(op.ID, now)
			}
			return r.Succeeded(op.ID, now)
		})
	}
	return resp, nil
}
