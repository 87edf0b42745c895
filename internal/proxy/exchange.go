package proxy

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/profile"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/store"
	"osb-proxy/internal/upstream"
)

// exchange is one request from a platform, from its arrival to its answer.
type exchange struct {
	ctx     context.Context //nolint:containedctx // It lives as long as the request.
	broker  *broker
	r       *http.Request
	path    string // Escaped, without the mount.
	route   osb.Route
	key     store.Key
	profile *profile.Profile
	// credential is a hash of the caller's Authorization header and path prefix.
	credential uint64
	// screened and vouched are true once the broker has been asked about the caller, and has said yes.
	screened, vouched bool

	start time.Time
	// away is the time spent on transfers, the broker and backoff.
	away time.Duration

	body *buffer.Buffer
	// received is true once all of the body has been read.
	received bool
	// unread is the rest of a body over the limit, which observe mode passes on.
	unread io.Reader
	// indexed is this request's share of Proxy.indexed.
	indexed int64
	// lent is true if net/http may still be reading a body that was sent.
	lent bool
	// call is the account of the caller's own request, as last sent.
	call retry.Call
	// hangUp is true if closing the connection serves the caller better than an error of the proxy's own.
	hangUp bool
	// report is not nil for an update.
	report *report
}

// relay is the broker's answer to a request of the proxy's own, which the caller gets in place of theirs.
type relay struct{ resp *http.Response }

func (relay) Error() string { return "the broker turned down a request made on the caller's behalf" }

func (b *broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ctx: r.Context(), broker: b, r: r, path: escapedPath(r)[len(b.Mount):], start: time.Now()}
	x.route = osb.ParseRoute(r.Method, x.path)
	x.key = store.NewKey(b.Name, x.route.Instance)
	x.profile = profile.Select(b.Profile, "", nil)
	x.credential = maphash.Comparable(credentialSeed, [2]string{r.Header.Get("Authorization"), x.route.Prefix})
	if x.route.Operation == osb.Update {
		x.report = newReport(x)
	}
	span := x.startSpan()

	resp, err := x.handle() // respond closes it.
	overhead := time.Since(x.start) - x.away
	status, complete := x.respond(w, resp, err)

	b.metrics.Request(x.route.Operation, status, time.Since(x.start), overhead)
	endSpan(span, status)
	if x.report != nil {
		x.finishReport(status, err)
	} else if own, ok := errors.AsType[*osb.Error](err); ok && own.Status != http.StatusUnauthorized {
		b.log.Warn("request failed", append(x.logFields(), zap.Int("status", status), zap.String("error", own.Description))...)
	}
	if !complete {
		panic(http.ErrAbortHandler) // Closes the connection, so that part of an answer cannot pass for all of it.
	}
}

// handle returns the answer to relay. Its error is an *osb.Error or a relay.
func (x *exchange) handle() (*http.Response, error) {
	if !x.broker.clients.admit(x.r) {
		return nil, &osb.Error{Status: http.StatusUnauthorized, Code: "Unauthorized", Description: "osb-proxy does not know these credentials."}
	}
	if osb.Escapes(x.path) {
		return nil, x.badRequest("InvalidPath", `The path has a "." or ".." segment.`)
	}
	defer x.releaseBody()
	if err := x.readBody(); err != nil {
		return nil, err
	}
	prepareHeader(x.r.Header)
	switch x.route.Operation {
	case osb.Update:
		return x.update()
	case osb.Provision:
		return x.provision()
	case osb.Bind:
		return x.bind()
	}
	if x.body != nil && osb.TooDeep(x.body.Bytes) && !x.broker.Observe {
		return nil, x.overLimit(tooDeep)
	}
	switch x.route.Operation {
	case osb.GetCatalog:
		return x.relayCatalog()
	case osb.LastOperation:
		return x.poll()
	case osb.Deprovision:
		return x.deprovision()
	case osb.Unbind:
		x.selectProfile(x.r.URL.Query().Get("service_id"))
	}
	return x.forward(x.body)
}

// badRequest is a 400, except to a poll: Service Catalog deletes a provisioning instance on that.
func (x *exchange) badRequest(code, description string) error {
	if x.route.Operation.IsPoll() {
		return &osb.Error{Status: http.StatusNotFound, Code: code, Description: description}
	}
	return &osb.Error{Status: http.StatusBadRequest, Code: code, Description: description}
}

func (x *exchange) selectProfile(serviceID string) {
	if serviceID != "" {
		x.profile = profile.Select(x.broker.Profile, serviceID, nil)
	} else {
		x.profile = profile.Select(x.broker.Profile, "", x.knownCatalog())
	}
}

func (x *exchange) logFields() []zap.Field {
	return []zap.Field{
		zap.Stringer("operation", x.route.Operation), zap.String("instance", clip(x.route.Instance)),
		zap.String("request_identity", clip(x.r.Header.Get(osb.HeaderRequestIdentity))),
	}
}

// status returns an answer's status, or 0 if there is none.
func status(resp *http.Response) int {
	if resp == nil {
		return 0
	}
	return resp.StatusCode
}

func accepted(resp *http.Response) bool { return status(resp)/100 == 2 }

// bind exists for one case. Service Catalog fails a binding for good on any HTTP error but retries
// a closed connection, which is what it would have seen without the proxy.
func (x *exchange) bind() (*http.Response, error) {
	request, err := x.parse()
	if err != nil {
		return nil, err
	}
	resp, err := x.forward(x.body)
	x.hangUp = err != nil && request != nil && request.Platform() == "kubernetes"
	return resp, err
}

// unreachable is the answer when the broker gave none. The cause names hosts, so it goes to the log only.
func (x *exchange) unreachable(err error) error {
	description := "osb-proxy got no answer from the broker. "
	if failure, ok := errors.AsType[*upstream.Failure](err); ok && !failure.Sent && !x.call.Landed {
		description += "The request was not sent."
	} else {
		description += "The request may have reached it."
	}
	return osb.Unavailable("BrokerUnavailable", description)
}
