// Package retry owns the retry table: which failures of which requests are tried again, how soon,
// and what the caller is told when tries run out.
package retry

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"osb-proxy/internal/upstream"
)

// Cause is a row of the table. The zero value is an answer that is relayed as it is.
type Cause uint8

// The causes of a retry.
const (
	none Cause = iota
	NotSent
	Unavailable
	Conflict
	ServerError
	MayHaveLanded
	// Causes is one more than the last cause.
	Causes
)

func (c Cause) String() string {
	return [Causes]string{"", "not_sent", "unavailable", "conflict", "server_error", "may_have_landed"}[c]
}

type rule uint8

const (
	no rule = iota
	yes
	briefly   // Such failures are often permanent.
	lookFirst // Some brokers start a second run for a repeated request.
	ifReplays
)

// briefTries is how often a brief failure, or a dropped connection, may happen to one request.
const briefTries = 3

var table = [Causes]struct{ get, remove, patch, put rule }{
	NotSent:       {yes, yes, yes, yes},
	Unavailable:   {yes, yes, yes, yes},
	Conflict:      {no, briefly, briefly, no},
	ServerError:   {briefly, briefly, briefly, no},
	MayHaveLanded: {yes, lookFirst, lookFirst, ifReplays},
}

// rule returns the cell for a failure, with the broker's profile applied: no, yes, briefly or lookFirst.
func (c *Call) rule(method string, f failure) rule {
	row := table[f.cause]
	cell := row.put
	switch {
	case f.final:
		return no
	case method == http.MethodGet, method == http.MethodHead:
		cell = row.get
	case !c.Known: // Nothing is known about an endpoint outside the protocol.
		if cell == ifReplays {
			return no
		}
	case method == http.MethodDelete:
		cell = row.remove
	case method == http.MethodPatch:
		cell = row.patch
	}
	switch {
	case cell == lookFirst && c.Deduplicates, cell == ifReplays && (c.Deduplicates || c.ReplayCreates):
		return yes
	case cell == ifReplays:
		return no
	}
	return cell
}

// failure is what went wrong with one try.
type failure struct {
	cause Cause
	// final is true if it is known that another try would not help.
	final bool
	// landed is true if the broker may have acted on the request.
	landed  bool
	dropped bool
	// text is safe to log.
	text       string
	retryAfter time.Duration
}

func classify(resp *http.Response, err error) failure {
	if err != nil {
		f, ok := errors.AsType[*upstream.Failure](err)
		switch {
		case !ok:
			return failure{cause: MayHaveLanded, final: true, landed: true, text: "no answer"}
		case f.Sent:
			return failure{cause: MayHaveLanded, final: f.Permanent, landed: true, dropped: true, text: f.Cause}
		}
		return failure{cause: NotSent, final: f.Permanent, text: f.Cause}
	}
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return failure{}
	}
	reply := upstream.Reply(resp)
	f := failure{
		final:  reply.UpdateRepeatable != nil && !*reply.UpdateRepeatable,
		landed: status >= http.StatusInternalServerError && status != http.StatusServiceUnavailable,
		text:   "status " + strconv.Itoa(status), retryAfter: retryAfter(resp.Header.Get("Retry-After")),
	}
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		f.cause = Unavailable
	case http.StatusUnprocessableEntity:
		if reply.Busy() {
			f.cause, f.text = Unavailable, f.text+" ConcurrencyError"
		}
	case http.StatusConflict:
		f.cause = Conflict
	case http.StatusInternalServerError:
		f.cause = ServerError
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		f.cause = MayHaveLanded
	}
	return f
}

// Passing reports whether a try failed in a way that says nothing about the request, and is likely to pass.
func Passing(resp *http.Response, err error) bool {
	cause := classify(resp, err).cause
	return cause == NotSent || cause == Unavailable || cause == MayHaveLanded
}

// retryAfter reads seconds or a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
