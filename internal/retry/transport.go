package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/upstream"
)

const (
	firstWait = 100 * time.Millisecond
	maxWait   = 5 * time.Second
)

// Result is how a request that called for a retry ended.
type Result string

// The results. A request that called for none has the empty result.
const (
	Recovered Result = "recovered"
	Exhausted Result = "exhausted"
	OverLimit Result = "over_limit"
	Abandoned Result = "abandoned"
)

// Call is the terms on which one request is tried, and afterwards the account of its tries.
type Call struct {
	// Until is when the last try may start. The zero time allows a single try.
	Until time.Time
	// Known is true for an endpoint of the protocol.
	Known bool
	// Deduplicates is true if the broker never starts a second run for a repeated request.
	Deduplicates  bool
	ReplayCreates bool
	// Probe is true if 409 is an answer rather than a failure.
	Probe bool
	// Observer, if not nil, is told of each retry just before it is sent.
	Observer Observer

	Tries int
	// Landed is true if the broker may have acted on a try that it did not answer with success.
	Landed bool
	// FirstFailure and LastFailure are safe to log.
	FirstFailure, LastFailure string
	Result                    Result
}

// Observer learns of retries.
type Observer interface {
	Retrying(call *Call, cause Cause, waited time.Duration)
}

type callKey struct{}

// WithCall returns a context under which Transport tries a request on these terms.
func WithCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// Transport applies the retry table. Next must behave as upstream.Transport does, and a request
// with a body needs GetBody. A request without a Call is tried once.
type Transport struct {
	Next  http.RoundTripper
	Limit *Limit
}

// RoundTrip returns the answer to relay or, if there is none, the last error.
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	call, ok := req.Context().Value(callKey{}).(*Call)
	if !ok {
		call = new(Call)
	}
	a := attempts{Transport: t, Call: call, req: req}
	for next := req; next != nil; {
		next = a.again(a.try(next))
	}
	if a.err == nil || a.answer != nil {
		return a.answer, nil
	}
	return nil, a.err
}

// attempts is the state of one request between its tries.
type attempts struct {
	Transport
	*Call
	req     *http.Request
	backoff *backoff.ExponentialBackOff

	// answer is the last one that may be relayed, and err the last error.
	answer *http.Response
	err    error
	masked bool // The last answer may not be relayed.

	brief, drops int
}

func (a *attempts) try(req *http.Request) failure {
	resp, err := a.Next.RoundTrip(req) // It is kept, and closed when another replaces it.
	a.Tries++
	f := classify(resp, err)
	if a.Probe && f.cause == Conflict {
		f.cause = none
	}
	// A 4xx tells the platform that nothing was created, so it would not clean up after a try that landed.
	hidesOrphan := func(r *http.Response) bool {
		return a.Landed && req.Method == http.MethodPut && r != nil && r.StatusCode/100 == 4
	}
	if a.masked = hidesOrphan(resp); a.masked {
		upstream.Discard(resp)
	} else if resp != nil {
		upstream.Discard(a.answer)
		a.answer = resp
	}
	if a.Landed, a.err = a.Landed || f.landed, cmp.Or(err, a.err); hidesOrphan(a.answer) {
		upstream.Discard(a.answer)
		a.answer = nil
	}
	if err == nil && resp.StatusCode < http.StatusBadRequest {
		a.Limit.succeeded()
	}
	if f.cause != none {
		a.FirstFailure, a.LastFailure = cmp.Or(a.FirstFailure, f.text), f.text
	}
	return f
}

// again waits as the table says and returns the next try, or nil if there is to be none.
func (a *attempts) again(f failure) *http.Request {
	cell := a.rule(a.req.Method, f)
	if cell == briefly {
		a.brief++
	}
	if f.dropped {
		a.drops++
	}
	switch {
	case cell == no && a.Tries == 1, a.Until.IsZero():
		return nil
	case a.req.Context().Err() != nil && f.dropped:
		a.Result = Abandoned
	case cell == no && !a.masked && f.cause == none:
		a.Result = Recovered
	case cell == no, a.brief == briefTries, a.Tries == briefTries && a.drops == briefTries:
		a.Result = Exhausted
	default:
		start := time.Now()
		if a.wait(f.retryAfter) && (cell != lookFirst || a.idle()) {
			return a.resend(f.cause, time.Since(start))
		}
	}
	return nil
}

func (a *attempts) resend(cause Cause, waited time.Duration) *http.Request {
	next := a.req.WithContext(a.req.Context())
	if a.req.GetBody != nil {
		next.Body, _ = a.req.GetBody() // The body is in memory.
	}
	if a.Observer != nil {
		a.Observer.Retrying(a.Call, cause, waited)
	}
	return next
}

// wait backs off and takes a retry from the limit. If it reports false, Result says why.
func (a *attempts) wait(atLeast time.Duration) bool {
	if a.backoff == nil {
		a.backoff = &backoff.ExponentialBackOff{InitialInterval: firstWait, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: maxWait}
	}
	a.Result = Exhausted
	for pause := max(atLeast, min(a.backoff.NextBackOff(), maxWait)); ; {
		left := time.Until(a.Until)
		if left <= 0 || atLeast > left {
			return false
		}
		select {
		case <-a.req.Context().Done():
			a.Result = Abandoned
			return false
		case <-time.After(min(pause, left)):
		}
		if a.Limit.take() {
			return true
		}
		// Waiters do not queue: when the broker is back, each success frees another at once.
		a.Result, atLeast, pause = OverLimit, 0, firstWait/2+rand.N(2*firstWait) //nolint:gosec // Jitter.
	}
}

// idle polls last_operation, and reports whether the broker has no operation in progress.
// While the poll itself fails, nothing is resent.
func (a *attempts) idle() bool {
	for serverErrors := 0; ; {
		resp, err := a.Next.RoundTrip(a.poll())
		f := classify(resp, err)
		busy := err == nil && upstream.Reply(resp).State == osb.InProgress
		upstream.Discard(resp)
		if f.cause == ServerError {
			serverErrors++
		}
		switch {
		case busy, f.cause == Conflict:
			a.Result, a.LastFailure = Exhausted, a.LastFailure+"; not resent, because an operation is in progress"
			return false
		case f.cause == none:
			return true
		case f.final, serverErrors == briefTries:
			a.Result = Exhausted
		case a.wait(f.retryAfter):
			continue
		}
		a.LastFailure += "; not resent, because last_operation could not be read"
		return false
	}
}

func (a *attempts) poll() *http.Request {
	const suffix = "/last_operation"
	poll := a.req.Clone(a.req.Context())
	poll.Method, poll.Body, poll.GetBody, poll.ContentLength = http.MethodGet, nil, nil, 0
	poll.Header.Del("Content-Type")
	poll.URL.RawPath = strings.TrimRight(a.req.URL.EscapedPath(), "/") + suffix
	poll.URL.Path, _ = url.PathUnescape(poll.URL.RawPath) // It was escaped by the same package.
	query := poll.URL.Query()
	query.Del("accepts_incomplete")
	poll.URL.RawQuery = query.Encode()
	return poll
}
