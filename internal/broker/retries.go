package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
)

const (
	firstWait = 100 * time.Millisecond
	maxWait   = 5 * time.Second
)

// End is how a request that called for a retry ended. One that called for none has the empty End.
type End string

// The ends.
const (
	Recovered End = "recovered"
	Exhausted End = "exhausted"
	OverLimit End = "over_limit"
	Abandoned End = "abandoned"
)

// Ends lists every end but the empty one.
var Ends = []End{Recovered, Exhausted, OverLimit, Abandoned}

// Result is the account of all tries of one request.
type Result struct {
	// Try is the one that says most. Its Err is a *Failure.
	retry.Try
	Tries int
	// MayHaveLanded is true if the broker may have acted on a try that it did not answer with success.
	MayHaveLanded bool
	// FirstFailure and LastFailure are safe to log.
	FirstFailure, LastFailure string
	End                       End
}

func (r *Result) add(method string, t retry.Try) {
	r.Tries++
	r.MayHaveLanded = r.MayHaveLanded || t.Landed
	if r.Tries == 1 {
		r.Try = t
	} else {
		r.Try = retry.Better(method, r.Try, t)
	}
	switch {
	case t.Err != nil:
		r.LastFailure = t.Err.Error()
	case t.Cause != retry.None:
		r.LastFailure = "status " + strconv.Itoa(t.Answer.Status)
	}
	r.FirstFailure = cmp.Or(r.FirstFailure, r.LastFailure)
}

// send tries a request as the retry table says.
func (s *Session) send(ctx context.Context, r Request, own bool) Result {
	var result Result
	t := s.try(ctx, r, own)
	result.add(r.Method, t)
	if t.Cause != retry.None {
		result = s.resend(ctx, r, own, result)
	}
	return result
}

func (s *Session) try(ctx context.Context, r Request, own bool) retry.Try {
	if s.Grace > 0 && ctx.Err() == nil {
		var cancel context.CancelFunc
		ctx, cancel = withGrace(ctx, s.Grace)
		defer cancel()
	}
	start := time.Now()
	answer, err := s.Client.transport.Try(ctx, r)
	s.Away += time.Since(start)

	t := retry.Try{Answer: answer, Err: err}
	if f, ok := errors.AsType[*Failure](err); ok {
		t.Failure = retry.Unanswered(f.Sent, f.Permanent)
	} else {
		t.Failure = retry.Classify(answer)
	}
	if own && t.Cause == retry.Conflict {
		t.Cause = retry.None
	}
	aboutThisCaller := t.Busy || answer.StatusOrZero() == http.StatusTooManyRequests
	if !t.Final {
		s.Client.outage.note(t.IsTransient() && !aboutThisCaller)
	}
	if err == nil && answer.Status < http.StatusBadRequest {
		s.Client.limit.succeeded()
	}
	return t
}

// withGrace returns a context that ends some time after its parent.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

// resend goes on after a first try that failed.
func (s *Session) resend(ctx context.Context, r Request, own bool, result Result) Result {
	retries := retries{
		Session: s, method: r.Method,
		backoff: backoff.ExponentialBackOff{InitialInterval: firstWait, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: maxWait},
	}
	for t := result.Try; ; {
		start := time.Now()
		if !retries.prepare(ctx, t, &result) {
			break
		}
		s.Client.observer.Retrying(s, &result, t.Cause, time.Since(start), own)
		r.NewConnection = r.NewConnection || t.Err != nil // The other idle ones may be dead too.
		t = s.try(ctx, r, own)
		result.add(r.Method, t)
	}
	if result.End != "" || result.Err != nil {
		s.Client.observer.Ended(s, &result)
	}
	return result
}

// retries is the state of one request between its tries.
type retries struct {
	*Session
	method  string
	backoff backoff.ExponentialBackOff
	// brief counts the failures that are often permanent.
	brief int
}

// prepare waits until the next try may be sent. If there is to be none, it reports false and sets result.End.
func (r *retries) prepare(ctx context.Context, t retry.Try, result *Result) bool {
	rule := retry.RuleFor(r.method, t.Failure, r.Safety)
	if r.Window == 0 || (rule == retry.No && result.Tries == 1) {
		return false
	}
	// A broker that answers the look and drops the request each time is being crashed by it.
	isBrief := rule == retry.Briefly || (rule == retry.LookFirst && t.Err != nil)
	if rule == retry.WhileBusy && !t.Busy {
		state, _ := r.LastOperation(ctx) // A poll that fails shows nothing in progress.
		isBrief = state != osb.InProgress
	}
	if isBrief {
		r.brief++
	}
	switch {
	case ctx.Err() != nil:
		result.End = Abandoned
	case result.Cause == retry.None:
		result.End = Recovered
	case rule == retry.No, r.brief == retry.BriefTries:
		result.End = Exhausted
	default:
		result.End = r.wait(ctx, retryAfter(t.Answer))
	}
	if result.End != "" {
		return false
	}
	if reason := r.askWhyNot(ctx, rule); reason != "" {
		result.End = Exhausted
		result.LastFailure += "; not resent, because " + reason
	}
	return result.End == ""
}

// askWhyNot returns why the request must not be sent again, or "".
func (r *retries) askWhyNot(ctx context.Context, rule retry.Rule) string {
	if rule == retry.LookFirst {
		state, _ := r.LastOperation(ctx) // A poll that fails gives no state.
		if state == osb.InProgress {
			return "an operation is in progress"
		}
		if state == "" {
			return "last_operation could not be read"
		}
	}
	if r.Superseded != nil && r.Superseded() {
		return "the instance has been deleted or provisioned anew"
	}
	return ""
}

// wait backs off and takes a retry from the limit. It returns "" if the retry may go.
func (r *retries) wait(ctx context.Context, atLeast time.Duration) End {
	defer func(start time.Time) { r.Away += time.Since(start) }(time.Now())
	end := Exhausted
	pause := max(atLeast, min(r.backoff.NextBackOff(), maxWait))
	for {
		left := time.Until(r.Client.outage.windowStart(r.Arrived).Add(r.Window))
		if left <= 0 || atLeast > left {
			return end
		}
		select {
		case <-ctx.Done():
			return Abandoned
		case <-time.After(min(pause, left)):
		}
		if r.Client.limit.take() {
			return ""
		}
		// Waiters do not queue: when the broker is back, each success frees another at once.
		end = OverLimit
		atLeast = 0
		pause = firstWait/2 + rand.N(2*firstWait) //nolint:gosec // Jitter.
	}
}

// retryAfter reads the header's seconds or date. answer may be nil.
func retryAfter(answer *osb.Answer) time.Duration {
	if answer == nil {
		return 0
	}
	header := answer.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
