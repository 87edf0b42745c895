// Package broker is the only way to a broker: typed calls, the retry loop, and the single try beneath it.
package broker

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
)

// Client is one broker as all requests to it share it.
type Client struct {
	transport Transport
	observer  Observer
	limit     *limit
	outage    outage
	// unfetchable has, by path, since when each instance's GET has failed. That can last while all else works.
	unfetchable *lru.Cache[string, time.Time]
}

// Observer is told of retries.
type Observer interface {
	// Retrying comes just before a retry. own is true for a request of the proxy's own.
	Retrying(s *Session, result *Result, cause retry.Cause, waited time.Duration, own bool)
	// Ended comes after a request that called for a retry, or got no answer.
	Ended(s *Session, result *Result)
}

// NewClient returns a client that makes its single tries with transport.
func NewClient(transport Transport, observer Observer) *Client {
	unfetchable, _ := lru.New[string, time.Time](1024) // It fails only for a size below 1.
	return &Client{transport: transport, observer: observer, limit: newLimit(), unfetchable: unfetchable}
}

// Session is the calls to a broker for one caller's request, all with that caller's credentials and
// within one retry window. It is for one goroutine.
type Session struct {
	Client  *Client
	Request Request
	Route   osb.Route

	Arrived time.Time
	// Window is how long new tries may start. Zero allows a single try.
	Window time.Duration
	Safety retry.Safety
	// PollTokens are operation tokens for a broker that answers no poll without one.
	PollTokens []string
	// Grace is how long a try that is under way still waits for its answer after the caller has left.
	Grace time.Duration
	// Superseded, if not nil, reports that the request is no longer worth sending again.
	Superseded func() bool

	// Away is the time spent on the broker and on backoff.
	Away time.Duration
	// Probes counts the calls of Probe.
	Probes int
}

// Forward sends the caller's request with these edits.
func (s *Session) Forward(ctx context.Context, edits osb.Edits) Result {
	r := s.Request
	r.Edits = edits
	replayed := s.Window > 0 && (s.Safety.Deduplicates || s.Safety.ReplayCreates)
	r.NewConnection = r.Method == http.MethodPut && !replayed
	result := s.send(ctx, r, false)
	if result.End == Exhausted && result.Answer != nil && result.Answer.Reply().Description == "" {
		result.Answer = result.Answer.WithAdvice("", describeSilence(result))
	}
	return result
}

func describeSilence(result Result) string {
	status := result.Answer.Status
	text := "The broker answered " + strconv.Itoa(status) + " " + http.StatusText(status) + " and gave no reason."
	if result.Cause == retry.Conflict {
		text += " Another operation on this instance may be in progress; try again when it has ended."
	}
	return text
}

// own returns a request that the proxy makes with the caller's credentials and API version.
func (s *Session) own(method, path, query string) Request {
	header := http.Header{}
	for name, values := range s.Request.Header {
		aboutTheBody := strings.HasPrefix(name, "Content-") || osb.IsDigest(name) || strings.HasSuffix(name, "Idempotency-Key")
		aboutTheAnswer := strings.HasPrefix(name, "If-") || name == "Accept-Encoding" || name == "Range"
		if !aboutTheBody && !aboutTheAnswer {
			header[name] = values
		}
	}
	return Request{Method: method, Path: path, Query: query, Header: header, Memory: s.Request.Memory}
}

// ErrTransient reports a question to the broker that got no usable answer, for a reason that may pass.
var ErrTransient = errors.New("the broker gave no usable answer")

// ask makes a request of the proxy's own. Its error is a *Failure, osb.ErrBusy or ErrTransient.
func (s *Session) ask(ctx context.Context, r Request) (*osb.Answer, error) {
	result := s.send(ctx, r, true)
	switch {
	case result.Err != nil:
		return nil, result.Err
	case result.IsTransient() && result.Busy:
		return nil, osb.ErrBusy
	case result.IsTransient():
		return nil, ErrTransient
	}
	return result.Answer, nil
}

// Catalog fetches the catalog that governs the caller's request.
func (s *Session) Catalog(ctx context.Context) (*osb.Answer, error) {
	return s.ask(ctx, s.own(http.MethodGet, s.Route.CatalogPath(), ""))
}

const (
	fetchTimeout = 5 * time.Second
	// fetchPatience is how long fetching can fail before that no longer counts as a passing fault.
	fetchPatience = time.Minute
)

// Fetch reads the instance. It sends no plan hint, since a wrong one gets 404. It returns neither an
// answer nor an error once fetching has failed for so long that waiting for it is of no use.
func (s *Session) Fetch(ctx context.Context) (*osb.Answer, error) {
	const firstMinor = 14 // The version that added the endpoint.
	r := s.own(http.MethodGet, s.Route.Resource, "")
	minor, err := strconv.Atoi(strings.TrimPrefix(r.Header.Get(osb.HeaderVersion), "2."))
	if err == nil && minor < firstMinor {
		r.Header.Set(osb.HeaderVersion, "2."+strconv.Itoa(firstMinor))
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	answer, err := s.ask(ctx, r)
	path := strings.Clone(osb.Clip(r.Path, 512))
	if err == nil || errors.Is(err, osb.ErrBusy) {
		s.Client.unfetchable.Remove(path)
		return answer, err
	}
	since, failedBefore, _ := s.Client.unfetchable.PeekOrAdd(path, time.Now())
	if failedBefore && time.Since(since) > fetchPatience {
		err = nil
	}
	return nil, err
}

// Probe sends an update that is known to change nothing. A 409 is an answer to it, and is not retried.
func (s *Session) Probe(ctx context.Context, body []byte) (*osb.Answer, error) {
	s.Probes++
	r := s.own(http.MethodPatch, s.Request.Path, s.Request.Query)
	r.Header.Set("Content-Type", "application/json")
	r.Body = body
	return s.ask(ctx, r)
}

// Gone is the state of a resource that has no operation because the broker does not have it, or has no polls.
const Gone = "gone"

// LastOperation returns the state of the last operation on the instance or binding: one of the
// protocol's, Gone, or "" if the broker does not say.
func (s *Session) LastOperation(ctx context.Context) (string, error) {
	query, _ := url.ParseQuery(s.Request.Query) // What cannot be read is left out.
	query.Del("accepts_incomplete")
	for i := range max(1, len(s.PollTokens)) {
		if len(s.PollTokens) > 0 {
			query.Set("operation", s.PollTokens[i])
		}
		answer, err := s.ask(ctx, s.own(http.MethodGet, s.Route.PollPath(), query.Encode()))
		if err != nil {
			return "", err
		}
		if answer.Status == http.StatusNotFound || answer.Status == http.StatusGone {
			return Gone, nil
		}
		state := answer.Reply().State
		if answer.Status == http.StatusOK && (state == osb.InProgress || state == osb.Succeeded || state == osb.Failed) {
			return state, nil
		}
	}
	return "", nil
}
