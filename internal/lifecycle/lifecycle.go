// Package lifecycle carries out the protocol's operations at one broker: provision, update, poll, delete
// and bind. It works on plain values, and hands one Report of each update to each Reporter.
package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/config"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/profile"
	"osb-proxy/internal/record"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/store"
)

// Platform is the cluster, as a source of proof.
type Platform interface {
	// Claim returns what the broker last accepted for an instance, or nil unless request is the very
	// update that the platform has in progress. An error is a fault that may pass.
	Claim(ctx context.Context, instanceID string, request *osb.Request) (*record.Claim, error)
}

// Reporter is told of each update. It must not block, or change the report.
type Reporter interface{ Report(*Report) }

// Broker is one broker, and all that its requests draw on.
type Broker struct {
	Config   *config.Broker
	Client   *broker.Client
	Catalogs *catalog.Cache
	Ledger   *ledger.Ledger
	// Platform is nil outside a cluster.
	Platform  Platform
	Reporters []Reporter
}

// Call is one request from a platform, and the way to the broker on its behalf.
type Call struct {
	broker.Session
	Key store.Key
	// Platform is from the headers and, once the body is read, from its context.
	Platform   osb.Platform
	Credential record.Fingerprint
	// Trusted is true if the caller is known to be one that the broker takes writes from.
	Trusted bool
	TraceID string
}

func (c *Call) queried(name string) string {
	query, _ := url.ParseQuery(c.Request.Query) // What cannot be read is not there.
	return query.Get(name)
}

// NewCall returns the call for a request whose body has not been read yet. If the broker's file lists
// clients, the caller must be one of them.
func (b *Broker) NewCall(route osb.Route, request broker.Request, arrived time.Time) *Call {
	c := &Call{
		Session:  broker.Session{Client: b.Client, Request: request, Route: route, Arrived: arrived},
		Key:      store.NewKey(b.Config.Name, route.Instance),
		Platform: osb.PlatformOf(request.Header),
	}
	if !b.Config.SignsIn() {
		c.Credential = b.Ledger.Key().Credential(route.Scope(), osb.FirstValue(request.Header, "Authorization"))
	}
	c.Trusted = len(b.Config.Clients) > 0 || b.Ledger.Trusts(b.Config.Name, c.Credential)
	return c
}

// ErrStream asks for a GET to be relayed as a stream, since its answer is too large to hold.
var ErrStream = errors.New("the answer is too large to hold")

// ErrProxyBusy answers a request that there is no memory for.
var ErrProxyBusy = osb.Unavailable("ProxyBusy", "osb-proxy is holding as many requests for this broker as it may. Nothing was changed; try again.")

var errQueueFull = osb.Unavailable("StoreUnavailable", "osb-proxy cannot write its records. The request was not sent; try again.")

// Handle answers a request of the protocol. Its error is an *osb.Error or ErrStream.
func (b *Broker) Handle(ctx context.Context, c *Call) (*osb.Answer, error) {
	switch c.Route.Operation {
	case osb.Update:
		return b.Update(ctx, c)
	case osb.Provision:
		return b.Provision(ctx, c)
	case osb.Deprovision:
		return b.Deprovision(ctx, c)
	case osb.LastOperation:
		return b.Poll(ctx, c)
	case osb.Bind:
		return b.Bind(ctx, c)
	case osb.GetCatalog:
		return b.Catalog(ctx, c)
	}
	b.setTerms(c, c.queried("service_id"))
	return outcomeOrStream(c, b.forward(ctx, c, nil))
}

// parse reads a call's body, and sets the terms of its retries. The request is nil if the body is opaque.
func (b *Broker) parse(c *Call) (*osb.Request, record.Identity) {
	identity := record.Identity{Prefix: c.Route.Scope()}
	request, _ := osb.ParseRequest(c.Request.Body)
	if request != nil {
		about := request.Context()
		identity.Service = request.ServiceID
		identity.Name = about.Name
		if about.Platform != "" {
			c.Platform = about.Platform
		}
	}
	b.setTerms(c, identity.Service)
	return request, identity
}

// setTerms says how a call is retried.
func (b *Broker) setTerms(c *Call, serviceID string) {
	traits := profile.Select(b.Config.Profile, profile.Clues{ServiceID: serviceID}).Traits()
	c.Safety = retry.Safety{Deduplicates: traits.Deduplicates, ReplayCreates: b.Config.ReplayCreates}
	c.PollTokens = traits.PollTokens
	switch {
	case b.Config.Observe:
		c.Window = 0
	case b.Config.RetryWindow != nil:
		c.Window = *b.Config.RetryWindow
	default:
		c.Window = retry.Window(c.Platform, c.Route.Operation)
	}
}

// forward sends the caller's request, and notes what the answer says about the caller.
func (b *Broker) forward(ctx context.Context, c *Call, edits osb.Edits) broker.Result {
	result := c.Forward(ctx, edits)
	switch {
	case result.Answer.IsSuccess() && c.Request.Method != http.MethodGet:
		b.trust(ctx, c)
	case result.Answer.StatusOrZero() == http.StatusUnauthorized && len(b.Config.Clients) == 0:
		c.Trusted = false
		b.Ledger.SetTrust(ctx, b.Config.Name, c.Credential, false)
	}
	return result
}

// trust notes that the broker has accepted a write from the caller.
func (b *Broker) trust(ctx context.Context, c *Call) {
	c.Trusted = true
	if len(b.Config.Clients) == 0 {
		b.Ledger.SetTrust(ctx, b.Config.Name, c.Credential, true)
	}
}

// read returns the record of a call's instance, or nil. If there is one, it matters who the caller is.
func (b *Broker) read(ctx context.Context, c *Call) (*record.Record, error) {
	rec, err := b.Ledger.Get(ctx, c.Key)
	if rec != nil && !c.Trusted {
		b.Ledger.RecallTrust(ctx, b.Config.Name)
		c.Trusted = b.Ledger.Trusts(b.Config.Name, c.Credential)
	}
	return rec.Under(c.Route.Scope()), err
}

// writeAhead guards a record against a crash. It does not wait a second time for a store that has just failed.
func (b *Broker) writeAhead(ctx context.Context, op *ledger.Operation, storeIsDown bool) {
	if storeIsDown {
		b.Ledger.Journal(op)
	} else {
		b.Ledger.Begin(ctx, op)
	}
}

// end writes what the broker's answer says of an operation.
func (b *Broker) end(ctx context.Context, op *ledger.Operation, result broker.Result) {
	ending := endingOf(result)
	token := ""
	if ending == ledger.Running {
		token = result.Answer.Reply().Operation
	}
	b.Ledger.End(ctx, op, ending, token)
}

func endingOf(result broker.Result) ledger.Ending {
	status := result.Answer.StatusOrZero()
	switch {
	case status == http.StatusAccepted:
		return ledger.Running
	case result.Answer.IsSuccess():
		return ledger.Succeeded
	case result.MayHaveLanded, status/100 == 3: // A caller follows a redirect by itself, perhaps around the proxy.
		return ledger.Lost
	}
	return ledger.Rejected
}
