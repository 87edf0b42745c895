// Package retry owns the retry table: which failures of which requests are tried again, for how long,
// and which answer says most when tries run out. It has no I/O, clock or logger.
package retry

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
)

// Cause is a row of the table.
type Cause string

// The causes of a retry. None is an answer that is relayed as it is.
const (
	None          Cause = ""
	NotSent       Cause = "not_sent"
	Unavailable   Cause = "unavailable"
	Conflict      Cause = "conflict"
	ServerError   Cause = "server_error"
	MayHaveLanded Cause = "may_have_landed"
)

// Causes lists every cause but None.
var Causes = []Cause{NotSent, Unavailable, Conflict, ServerError, MayHaveLanded}

// Rule is a cell of the table.
type Rule uint8

// The rules.
const (
	No Rule = iota
	Yes
	// Briefly allows BriefTries such failures, since they are often permanent.
	Briefly
	// WhileBusy is Briefly, but does not count a failure while an operation is in progress.
	WhileBusy
	// LookFirst resends only if no operation is in progress: some brokers start a second run.
	LookFirst
	ifReplays
)

// BriefTries is how often a brief failure may happen to one request.
const BriefTries = 3

var table = map[Cause]struct{ get, remove, patch, put Rule }{
	NotSent:       {Yes, Yes, Yes, Yes},
	Unavailable:   {Yes, Yes, Yes, Yes},
	Conflict:      {No, WhileBusy, WhileBusy, No},
	ServerError:   {Briefly, Briefly, Briefly, No},
	MayHaveLanded: {Yes, LookFirst, LookFirst, ifReplays},
}

// Safety says which requests a broker can be sent twice.
type Safety struct {
	// Deduplicates is true if no repeated request starts a second run.
	Deduplicates bool
	// ReplayCreates is the operator's word that a repeated provision or bind does not.
	ReplayCreates bool
}

// RuleFor returns the cell for a failure of a request.
func RuleFor(method string, f Failure, safety Safety) Rule {
	if f.Cause == None || f.Final {
		return No
	}
	row := table[f.Cause]
	rule := row.put
	switch method {
	case http.MethodGet:
		rule = row.get
	case http.MethodDelete:
		rule = row.remove
	case http.MethodPatch:
		rule = row.patch
	}
	switch {
	case rule == LookFirst && safety.Deduplicates:
		return Yes
	case rule == ifReplays && (safety.Deduplicates || safety.ReplayCreates):
		return Yes
	case rule == ifReplays:
		return No
	}
	return rule
}

// Failure is what went wrong with one try. The zero value is nothing that a retry could mend.
type Failure struct {
	Cause Cause
	// Final is true if it is known that another try would not help.
	Final bool
	// Landed is true if the broker may have acted on the request.
	Landed bool
	// Busy is true if the broker says that another operation on the instance is running.
	Busy bool
}

// IsTransient reports whether the failure says nothing about the request, and is likely to pass.
func (f Failure) IsTransient() bool {
	return f.Cause == NotSent || f.Cause == Unavailable || f.Cause == MayHaveLanded
}

// Unanswered classifies a try that got no answer.
func Unanswered(sent, permanent bool) Failure {
	if sent {
		return Failure{Cause: MayHaveLanded, Final: permanent, Landed: true}
	}
	return Failure{Cause: NotSent, Final: permanent}
}

// Classify finds the row for an answer.
func Classify(a *osb.Answer) Failure {
	if a.Status < http.StatusBadRequest {
		return Failure{}
	}
	reply := a.Reply()
	f := Failure{Final: reply.IsFinal(), Landed: a.Status >= http.StatusInternalServerError, Busy: reply.IsBusy(a.Status)}
	switch {
	case f.Busy && (a.Status != http.StatusConflict || reply.Error == osb.ConcurrencyError):
		f.Cause = Unavailable
	case a.Status == http.StatusRequestTimeout, a.Status == http.StatusTooManyRequests:
		f.Cause = Unavailable
	case a.Status == http.StatusServiceUnavailable && isFromBroker(a):
		f.Cause = Unavailable
		f.Landed = false
	case a.Status == http.StatusServiceUnavailable, a.Status == http.StatusBadGateway, a.Status == http.StatusGatewayTimeout:
		f.Cause = MayHaveLanded
	case a.Status == http.StatusConflict:
		f.Cause = Conflict
	case a.Status == http.StatusInternalServerError:
		f.Cause = ServerError
	}
	return f
}

// isFromBroker tells a considered 503 from a sidecar's, which also comes when the connection to the
// broker breaks after the request was sent.
func isFromBroker(a *osb.Answer) bool {
	return a.Header.Get("Retry-After") != "" || jsontext.Value(a.Text()).IsValid()
}

// Window is how long a caller's requests are tried, unless the operator has set it.
func Window(platform osb.Platform, op osb.Operation) time.Duration {
	switch {
	case platform == osb.CloudFoundry, platform == osb.Kubernetes && op == osb.Bind:
		return 30 * time.Second // They try only once, and wait a minute.
	case platform == osb.Kubernetes:
		return 2 * time.Second // Service Catalog retries by itself, and has five workers for all brokers.
	}
	return 8 * time.Second // Service Manager waits 10 s.
}
