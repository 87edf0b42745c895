package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/batch"
	"osb-proxy/internal/broker"
	"osb-proxy/internal/budget"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/osb"
)

// ServeHTTP takes one request from its arrival to its answer.
func (m *mount) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	path := escapedPath(r)[len(m.config.Mount):]
	route := osb.ParseRoute(r.Method, path)
	memory := &budget.Lease{Share: m.strangers}
	defer memory.Release()
	request := broker.Request{Method: r.Method, Path: path, Query: r.URL.RawQuery, Header: r.Header, Memory: memory}
	c := m.lifecycle.NewCall(route, request, arrived)
	if c.Trusted {
		memory.Share = m.trusted
	}
	ctx, span := m.startSpan(r, c)

	status := 0 // It stays so if the caller gets no answer, or only part of one.
	defer func() {
		total := time.Since(arrived)
		m.metrics.Request(route.Operation.String(), status, total, total-c.Away)
		endSpan(span, status)
	}()
	status = m.answer(ctx, w, r, c)
	if status == 0 {
		panic(http.ErrAbortHandler) // Closes the connection.
	}
}

// answer returns the status that the caller got, or 0 if the connection is to be closed instead.
func (m *mount) answer(ctx context.Context, w http.ResponseWriter, r *http.Request, c *lifecycle.Call) int {
	operation := c.Route.Operation
	if err := m.admit(r, c); err != nil {
		return m.turnAway(ctx, w, r, c, err)
	}
	if operation == osb.Other {
		return m.stream(ctx, w, r, c)
	}
	err := readBody(r, c)
	if m.config.Observe && (errors.Is(err, budget.ErrTooLarge) || errors.Is(err, budget.ErrFull)) {
		status := m.stream(ctx, w, r, c)
		if operation == osb.Provision || operation == osb.Update {
			m.lifecycle.ObserveUnread(ctx, c, status)
		}
		return status
	}
	if err != nil {
		return m.turnAway(ctx, w, r, c, bodyError(operation, err))
	}

	batch.Gather()
	prepareHeader(r.Header)
	answer, err := m.lifecycle.Handle(ctx, c)
	if errors.Is(err, lifecycle.ErrStream) {
		return m.stream(ctx, w, r, c)
	}
	defer c.Request.Memory.Recycle() // Only a stream could still be reading a body after the answer.
	if own, ok := errors.AsType[*osb.Error](err); ok {
		return m.writeError(ctx, w, c, own)
	}
	if ctx.Err() != nil {
		return 0
	}
	m.relocate(answer.Header)
	return write(w, answer)
}

// admit returns an error if a request is not even to be read.
func (m *mount) admit(r *http.Request, c *lifecycle.Call) *osb.Error {
	switch {
	case !m.clients.admit(r):
		return &osb.Error{Status: http.StatusUnauthorized, Code: "Unauthorized", Description: "osb-proxy does not know these credentials."}
	case osb.Escapes(c.Request.Path):
		status := http.StatusBadRequest
		if c.Route.Operation.IsPoll() { // Service Catalog deletes a provisioning instance on a 400.
			status = http.StatusNotFound
		}
		return &osb.Error{Status: status, Code: "InvalidPath", Description: `The path has a "." or ".." segment.`}
	case c.Request.Memory.Grow(budget.RequestCost) != nil:
		return lifecycle.ErrProxyBusy
	}
	return nil
}

// readBody reads as much of the body as it may into the call.
func readBody(r *http.Request, c *lifecycle.Call) error {
	if r.ContentLength == 0 {
		return nil
	}
	body, err := c.Request.Memory.ReadAll(r.Body, r.ContentLength, osb.MaxBodyBytes)
	c.Request.Body = body
	c.Away += time.Since(c.Arrived)
	if err != nil {
		return err
	}
	return c.Request.Memory.Grow(len(body)) // Sending it may take a copy.
}

func bodyError(operation osb.Operation, err error) *osb.Error {
	switch {
	case errors.Is(err, budget.ErrTooLarge):
		return osb.OverLimit(operation, "The request body is larger than 4 MiB.")
	case errors.Is(err, budget.ErrFull):
		return lifecycle.ErrProxyBusy
	}
	return &osb.Error{Status: http.StatusRequestTimeout, Code: "IncompleteRequest", Description: "The request body did not arrive in full."}
}

// turnAway answers a request that has not been read to its end, and closes its connection.
func (m *mount) turnAway(ctx context.Context, w http.ResponseWriter, r *http.Request, c *lifecycle.Call, own *osb.Error) int {
	c.Request.Body = nil
	c.Request.Memory.Release()
	if c.Route.Operation == osb.Update {
		m.lifecycle.ReportUnread(context.WithoutCancel(ctx), c, own)
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // Every server of ours supports it.
	w.Header().Set("Connection", "close")
	status := m.writeError(context.WithoutCancel(ctx), w, c, own)
	if status != 0 {
		discardBody(control, r)
	}
	return status
}

// writeError answers in the proxy's own name.
func (m *mount) writeError(ctx context.Context, w http.ResponseWriter, c *lifecycle.Call, own *osb.Error) int {
	operation := c.Route.Operation
	if operation != osb.Update && own.Status != http.StatusUnauthorized {
		m.log.Warn("request failed", logFields(&c.Session, zap.Int("status", own.Status), zap.String("error", own.Description))...)
	}
	// Service Catalog fails a binding for good on any HTTP error, but retries a closed connection,
	// which is what it would have seen without the proxy.
	failsBinding := operation == osb.Bind && c.Platform == osb.Kubernetes && own.Status == http.StatusServiceUnavailable
	if failsBinding || ctx.Err() != nil {
		return 0
	}
	answer := own.Answer()
	if identity := c.Request.Header[osb.HeaderRequestIdentity]; identity != nil {
		answer.Header[osb.HeaderRequestIdentity] = identity
	}
	if own.Status == http.StatusUnauthorized {
		answer.Header.Set("Www-Authenticate", `Basic realm="osb-proxy"`)
	}
	return write(w, answer)
}
