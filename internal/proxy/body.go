package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
)

var errProxyBusy = osb.Unavailable("ProxyBusy", "osb-proxy is holding as many request bodies as it may. The request was not sent; try again.")

const (
	tooLarge = "The request body is larger than 4 MiB."
	tooDeep  = "The request body nests deeper than 128 levels."
)

func (x *exchange) overLimit(description string) error {
	if x.route.Operation == osb.Update {
		return osb.Refusal("RequestTooLarge", description)
	}
	return &osb.Error{Status: http.StatusRequestEntityTooLarge, Code: "RequestTooLarge", Description: description}
}

func (x *exchange) readBody() (err error) {
	if x.r.ContentLength == 0 {
		return nil
	}
	x.body, err = x.broker.requests.Read(x.ctx, x.r.Body, x.r.ContentLength, osb.MaxBodyBytes)
	x.away += time.Since(x.start)
	tooLong, full := errors.Is(err, buffer.ErrTooLarge), errors.Is(err, buffer.ErrFull)
	switch {
	case err == nil:
		x.received = true
		return nil
	case x.broker.Observe && (tooLong || full):
		x.unread = x.r.Body
		return nil
	case tooLong:
		return x.overLimit(tooLarge)
	case full:
		return errProxyBusy
	}
	return &osb.Error{Status: http.StatusRequestTimeout, Code: "IncompleteRequest", Description: "The request body did not arrive in full."}
}

// parse reads the body of a provision, update or bind, and picks the profile for its service.
// The request is nil if the body is opaque.
func (x *exchange) parse() (*osb.Request, error) {
	var request *osb.Request
	err := osb.ErrOpaque
	if x.body != nil && x.unread == nil {
		request, err = osb.ParseRequest(x.body.Bytes)
	}
	if err == nil && len(request.Parameters) > manyParameters {
		request, err = x.parseInTurn(int64(len(request.Parameters)))
	}
	switch {
	case err == nil:
		x.selectProfile(request.ServiceID)
		return request, nil
	case x.broker.Observe, errors.Is(err, osb.ErrOpaque):
		x.selectProfile("")
		return nil, nil //nolint:nilnil // Opaque.
	case errors.Is(err, osb.ErrTooDeep):
		return nil, x.overLimit(tooDeep)
	}
	return nil, err
}

// Indexing and judging a parameter takes far more memory than its few bytes. So requests with many
// take turns, and hold only their bytes while they wait.
const (
	manyParameters = 256
	maxIndexed     = 1 << 16
)

func (x *exchange) parseInTurn(parameters int64) (*osb.Request, error) {
	ctx, cancel := context.WithTimeout(x.ctx, buffer.MaxWait)
	defer cancel()
	if parameters = min(parameters, maxIndexed); x.broker.proxy.indexed.Acquire(ctx, parameters) != nil {
		return nil, errProxyBusy
	}
	x.indexed = parameters
	return osb.ParseRequest(x.body.Bytes)
}

// release returns a body's memory, for reuse only if nothing can still be reading it.
func (x *exchange) release(body *buffer.Buffer) {
	if x.lent {
		body.Abandon()
	} else {
		body.Release()
	}
}

func (x *exchange) releaseBody() {
	if x.release(x.body); x.indexed > 0 {
		x.broker.proxy.indexed.Release(x.indexed)
	}
}
