package broker

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
)

// These tests run on a fake clock, and need no socket.

type transportFunc func(Request) (*osb.Answer, error)

func (f transportFunc) Try(_ context.Context, r Request) (*osb.Answer, error) { return f(r) }

type unobserved struct{}

func (unobserved) Retrying(*Session, *Result, retry.Cause, time.Duration, bool) {}
func (unobserved) Ended(*Session, *Result)                                      {}

const window = 30 * time.Second

func newSession(client *Client, method string) *Session {
	const path = "/v2/service_instances/db"
	return &Session{Client: client, Request: Request{Method: method, Path: path}, Route: osb.ParseRoute(method, path), Arrived: time.Now(), Window: window}
}

// play gives what a step of a script stands for: a status and a body, or a way to get no answer.
func play(step string) (*osb.Answer, error) {
	switch step {
	case "refused":
		return nil, &Failure{Cause: step}
	case "dropped":
		return nil, &Failure{Cause: step, Sent: true}
	case "untrusted":
		return nil, &Failure{Cause: step, Kind: Untrusted, Permanent: true}
	case "running":
		step = `200 {"state":"in progress"}`
	case "idle":
		step = `200 {"state":"succeeded"}`
	}
	code, body, _ := strings.Cut(step, " ")
	status, _ := strconv.Atoi(code)
	return &osb.Answer{Status: status, Header: http.Header{}, Body: []byte(body)}, nil
}

func TestTheRetryLoop(t *testing.T) {
	const reason = `500 {"description":"why"}`
	const busy = `422 {"error":"ConcurrencyError","description":"a backup runs"}`
	type script = []string
	for _, c := range []struct {
		name, method string
		// The last step of each script repeats.
		tries, polls script
		// In seen, x is a try and l a look at last_operation. A final + stands for more of the same.
		seen, want string
		safety     retry.Safety
	}{
		{name: "nothing was sent", method: "PUT", tries: script{"refused", "refused", "201"}, seen: "xxx", want: "201"},
		{name: "a certificate error", method: "GET", tries: script{"untrusted"}, seen: "x", want: "untrusted"},
		{name: "the broker's own 503", method: "PUT", tries: script{"503 {}", "429", "408", "201"}, seen: "xxxx", want: "201"},
		{name: "a sidecar's 503", method: "PUT", tries: script{"503 reset", "201"}, seen: "x", want: "503 reset"},
		{name: "replay_creates", method: "PUT", tries: script{"502", "201"}, seen: "xx", want: "201", safety: retry.Safety{ReplayCreates: true}},
		{name: "no 4xx hides a 5xx of a create", method: "PUT", tries: script{"503 {}", "409"}, seen: "xx", want: "503"},
		{name: "nor a lost reply", method: "PUT", tries: script{"dropped", "409"}, seen: "xx", want: "dropped", safety: retry.Safety{Deduplicates: true}},
		{name: "nor does an earlier one", method: "PUT", tries: script{"429", "dropped"}, seen: "xx", want: "dropped"},
		{name: "500", method: "PATCH", tries: script{reason}, seen: "xxx", want: reason},
		{name: "a 429 hides no reason", method: "PATCH", tries: script{reason, "429"}, seen: "xxxxx+", want: reason},
		{name: "not repeatable", method: "PATCH", tries: script{`503 {"update_repeatable":false}`}, seen: "x", want: "503"},
		{name: "409 when idle", method: "PATCH", tries: script{"409 {}"}, polls: script{"idle"}, seen: "xlxlxl", want: `409 {"description":"The broker answered 409 Conflict`},
		{name: "409 while a poll says busy", method: "DELETE", tries: script{"409", "409", "409", "409", "202"}, polls: script{"running"}, seen: "xlxlxlxlx", want: "202"},
		{name: "409 that says busy", method: "PATCH", tries: script{`409 {"description":"An operation is in progress"}`}, seen: "xxxxx+", want: "409"},
		{name: "409 of a create", method: "PUT", tries: script{"409"}, seen: "x", want: "409"},
		{name: "look first: idle", method: "PATCH", tries: script{"502", "200"}, polls: script{"idle"}, seen: "xlx", want: "200"},
		{name: "look first: gone", method: "DELETE", tries: script{"dropped", "410"}, polls: script{"410"}, seen: "xlx", want: "410"},
		{name: "look first: running", method: "PATCH", tries: script{"504"}, polls: script{"running"}, seen: "xl", want: "504"},
		{name: "look first: 400", method: "PATCH", tries: script{"dropped"}, polls: script{"400 {}"}, seen: "xl", want: "dropped"},
		{name: "look first: unreadable", method: "PATCH", tries: script{"502"}, polls: script{"200 <html>"}, seen: "xl", want: "502"},
		{name: "look first: a passing fault", method: "PATCH", tries: script{"502", "200"}, polls: script{"503", "dropped", "idle"}, seen: "xlllx", want: "200"},
		{name: "de-duplicating", method: "PATCH", tries: script{"502", "200"}, seen: "xx", want: "200", safety: retry.Safety{Deduplicates: true}},
		{name: "a restart behind a load balancer", method: "GET", tries: script{"dropped", "dropped", "dropped", "dropped", "200"}, seen: "xxxxx", want: "200"},
		{name: "look first: it crashes the broker", method: "PATCH", tries: script{"dropped"}, polls: script{"idle"}, seen: "xlxlx", want: "dropped"},
		{name: "look first: a restart", method: "PATCH", tries: script{"dropped", "200"}, polls: script{"dropped", "dropped", "dropped", "idle"}, seen: "xllllx", want: "200"},
		{name: "ConcurrencyError with 400", method: "PATCH", tries: script{`400 {"error":"ConcurrencyError"}`, "200"}, seen: "xx", want: "200"},
		{name: "a value that reads in progress", method: "PUT", tries: script{`422 {"description":"one of: 'in progress', done"}`}, seen: "x", want: "422"},
		{name: "an empty 429 hides no reason to wait", method: "PATCH", tries: script{busy, "429"}, seen: "xxxxx+", want: busy},
	} {
		synctest.Test(t, func(t *testing.T) {
			seen := ""
			s := newSession(NewClient(transportFunc(func(r Request) (*osb.Answer, error) {
				steps := c.tries
				letter := "x"
				if strings.HasSuffix(r.Path, "last_operation") {
					steps = c.polls
					letter = "l"
				}
				step := steps[min(strings.Count(seen, letter), len(steps)-1)]
				seen += letter
				return play(step)
			}), unobserved{}), c.method)
			s.Safety = c.safety
			result := s.Forward(t.Context(), nil)
			var got string
			if result.Err != nil {
				got = result.Err.Error()
			} else {
				got = strconv.Itoa(result.Answer.Status) + " " + string(result.Answer.Body)
			}
			least, orMore := strings.CutSuffix(c.seen, "+")
			if !strings.HasPrefix(got, c.want) || !strings.HasPrefix(seen, least) || (!orMore && seen != least) {
				t.Errorf("%s: the broker saw %s, and the caller got %s", c.name, seen, got)
			}
		})
	}
}

// timeTries returns the result of a PATCH, and when each try was made.
func timeTries(ctx context.Context, broker func(try int) (*osb.Answer, error)) (Result, []time.Duration) {
	start := time.Now()
	var times []time.Duration
	client := NewClient(transportFunc(func(Request) (*osb.Answer, error) {
		times = append(times, time.Since(start))
		return broker(len(times))
	}), unobserved{})
	result := newSession(client, http.MethodPatch).Forward(ctx, nil)
	return result, times
}

func unavailable(int) (*osb.Answer, error) { return play("503 {}") }

func TestBackoffDoublesToItsCapAndEndsWithTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, times := timeTries(t.Context(), unavailable)
		nominal := firstWait
		for i := 1; i < len(times)-1; i++ {
			if wait := times[i] - times[i-1]; wait < nominal*3/4 || wait > min(nominal*5/4+1, maxWait) {
				t.Errorf("wait %d is %v, want about %v", i, wait, nominal)
			}
			nominal = min(2*nominal, maxWait)
		}
		if times[len(times)-1] != window || result.End != Exhausted {
			t.Errorf("%s after tries at %v", result.End, times)
		}
	})
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(7 * time.Second).UTC().Format(http.TimeFormat)
		for _, c := range []struct {
			header string
			wait   time.Duration // Zero if the answer is relayed.
		}{{date, 7 * time.Second}, {"12", 12 * time.Second}, {"31", 0}, {"99999999999999999999", 0}} {
			_, times := timeTries(t.Context(), func(try int) (*osb.Answer, error) {
				if try == 1 {
					return &osb.Answer{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {c.header}}}, nil
				}
				return play("200")
			})
			if times[len(times)-1] != c.wait {
				t.Errorf("Retry-After %s: tries at %v", c.header, times)
			}
		}
	})
}

func TestTheWindowDoesNotCutASlowTryShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _ := timeTries(t.Context(), func(try int) (*osb.Answer, error) {
			if try == 1 {
				return unavailable(try)
			}
			time.Sleep(2 * window)
			return play("200")
		})
		if result.End != Recovered || result.FirstFailure != "status 503" {
			t.Errorf("%+v", result)
		}
	})
}

func TestNothingIsSentOnceTheCallerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if result, _ := timeTries(ctx, unavailable); result.End != Abandoned || time.Since(start) != 2*time.Second {
			t.Errorf("%s after %v", result.End, time.Since(start))
		}
	})
}

func TestTheWindowCountsFromTheStartOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := "refused"
		client := NewClient(transportFunc(func(Request) (*osb.Answer, error) { return play(step) }), unobserved{})
		isRetried := func() bool { return newSession(client, http.MethodGet).Forward(t.Context(), nil).Tries > 1 }
		if !isRetried() || isRetried() {
			t.Error("the first caller should be retried, and a late one not")
		}
		step = "200"
		isRetried()
		step = "refused"
		if !isRetried() {
			t.Error("a success should end the outage")
		}
		time.Sleep(2 * outageGap)
		if !isRetried() {
			t.Error("a failure long after the last should begin a new outage")
		}
	})
}

func TestASupersededRequestIsNotResent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSession(NewClient(transportFunc(func(Request) (*osb.Answer, error) { return play("429") }), unobserved{}), http.MethodPatch)
		s.Superseded = func() bool { return true }
		if result := s.Forward(t.Context(), nil); result.Tries != 1 {
			t.Errorf("%d tries", result.Tries)
		}
	})
}

func TestWaitersShareTheLimitAndAllLeaveWhenTheBrokerIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers = 200
		back := time.Now().Add(10 * time.Second)
		var during, recovered atomic.Int32
		client := NewClient(transportFunc(func(Request) (*osb.Answer, error) {
			if time.Now().After(back) {
				return play("200")
			}
			during.Add(1)
			return play("503 {}")
		}), unobserved{})
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				if newSession(client, http.MethodPatch).Forward(t.Context(), nil).End == Recovered {
					recovered.Add(1)
				}
			})
		}
		all.Wait()
		if retries := during.Load() - callers; retries > RetriesPerSecond*11 || recovered.Load() != callers || time.Since(back) > maxWait+time.Second {
			t.Errorf("%d retries in the outage; %d recovered within %v", retries, recovered.Load(), time.Since(back))
		}
	})
}

func TestSuccessesEarnRetriesForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for age, want := range map[time.Duration]int{0: RetriesPerSecond + 50, 2 * creditPeriod: RetriesPerSecond} {
			limit := newLimit()
			for range 50 {
				limit.succeeded()
			}
			time.Sleep(age)
			got := 0
			for limit.take() {
				got++
			}
			if got != want {
				t.Errorf("after %v: %d retries, want %d", age, got, want)
			}
		}
	})
}

func TestOneCallersRateLimitIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := "429"
		client := NewClient(transportFunc(func(Request) (*osb.Answer, error) { return play(step) }), unobserved{})
		newSession(client, http.MethodGet).Forward(t.Context(), nil)
		step = "refused"
		if result := newSession(client, http.MethodGet).Forward(t.Context(), nil); result.Tries == 1 {
			t.Error("the next caller got no retry")
		}
	})
}

func TestAFetchThatKeepsFailingIsNoPassingFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := "502"
		client := NewClient(transportFunc(func(Request) (*osb.Answer, error) { return play(step) }), unobserved{})
		isPassingFault := func() bool {
			start := time.Now()
			_, err := newSession(client, http.MethodPatch).Fetch(t.Context())
			if time.Since(start) > fetchTimeout {
				t.Errorf("it took %v", time.Since(start))
			}
			return err != nil
		}
		if !isPassingFault() {
			t.Error("the first failure is taken to last")
		}
		time.Sleep(20 * time.Minute)
		other := newSession(client, http.MethodPatch)
		other.Route.Resource += "2"
		if _, err := other.Fetch(t.Context()); err == nil {
			t.Error("another instance's first failure is taken to last")
		}
		if isPassingFault() {
			t.Error("a lasting failure is taken to pass")
		}
		step = "200"
		isPassingFault()
		step = "502"
		if !isPassingFault() {
			t.Error("a success has not ended the outage")
		}
	})
}
