package catalog

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// Fetcher is an http.RoundTripper for the proxy's own catalog requests. It learns from the answer,
// and a 200 comes back without its body. Callers with the same credentials share one request,
// which goes on if they leave; each applies its own retries on top.
type Fetcher struct {
	Cache  *Cache
	Prefix string
	Next   http.RoundTripper
	// Lifetime ends requests that nobody waits for any more.
	Lifetime context.Context //nolint:containedctx // It outlives each caller's.
}

// aboutTheCaller is the statuses that a request with other credentials or headers might not get.
var aboutTheCaller = []int{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotAcceptable,
	http.StatusPreconditionFailed, http.StatusRequestHeaderFieldsTooLarge,
}

// fetched is an answer that several callers can each have a copy of.
type fetched struct {
	status int
	header http.Header
	body   []byte
}

// RoundTrip makes, or joins, one try.
func (f Fetcher) RoundTrip(req *http.Request) (*http.Response, error) {
	key := f.Prefix + "\n" + req.Header.Get(osb.HeaderVersion) + "\n" + req.Header.Get("Authorization")
	select {
	case <-req.Context().Done():
		return nil, &upstream.Failure{Permanent: true, Cause: "stopped waiting for the catalog"}
	case result := <-f.Cache.flights.DoChan(key, func() (any, error) { return f.fetch(req) }):
		if result.Err != nil {
			return nil, result.Err
		}
		answer, _ := result.Val.(fetched)
		return &http.Response{StatusCode: answer.status, Header: answer.header.Clone(), Body: upstream.NewBody(answer.body)}, nil
	}
}

func (f Fetcher) fetch(req *http.Request) (fetched, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), fetchTimeout)
	defer cancel()
	defer context.AfterFunc(f.Lifetime, cancel)()
	resp, err := f.Next.RoundTrip(req.WithContext(ctx))
	defer upstream.Discard(resp)
	known := f.Cache.Get(f.Prefix)
	if err == nil && resp.StatusCode == http.StatusOK {
		err = f.Cache.Learn(ctx, f.Prefix, resp)
	}
	switch {
	case Down(resp, err):
		f.Cache.update(f.Prefix, func(*Copy) Result { return Failed })
	case slices.Contains(aboutTheCaller, resp.StatusCode):
		known = nil // It uses up nobody else's allowance.
	case resp.StatusCode != http.StatusOK:
		f.Cache.update(f.Prefix, func(*Copy) Result { return Missing })
	}
	if known != nil {
		known.refetch.Allow()
	}
	if err != nil {
		return fetched{}, err
	}
	answer := fetched{status: resp.StatusCode, header: resp.Header}
	if body, ok := upstream.Whole(resp); ok && resp.StatusCode != http.StatusOK {
		answer.body = bytes.Clone(body)
	}
	return answer, nil
}

// Down reports whether a catalog request failed for a reason that may pass.
func Down(resp *http.Response, err error) bool {
	return retry.Passing(resp, err) || resp.StatusCode == http.StatusInternalServerError
}
