package retry

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"osb-proxy/internal/upstream"
)

// These tests are about time, and run on a fake clock. test/e2e checks the table on real sockets.

type brokerFunc func(*http.Request) (*http.Response, error)

func (f brokerFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answer(status int, retryAfter string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}, Body: upstream.NewBody([]byte("{}"))}, nil
}

const window = 30 * time.Second

// run returns the call, and when each try was made.
func run(ctx context.Context, limit *Limit, broker func(try int) (*http.Response, error)) (*Call, []time.Duration) {
	start := time.Now()
	call := &Call{Until: start.Add(window), Known: true}
	var times []time.Duration
	req, _ := http.NewRequestWithContext(WithCall(ctx, call), http.MethodPatch, "http://broker.invalid/", nil)
	resp, _ := Transport{Limit: limit, Next: brokerFunc(func(*http.Request) (*http.Response, error) {
		times = append(times, time.Since(start))
		return broker(len(times))
	})}.RoundTrip(req)
	upstream.Discard(resp)
	return call, times
}

func unavailable(int) (*http.Response, error) { return answer(http.StatusServiceUnavailable, "") }

func TestBackoffDoublesToItsCapAndEndsWithTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, times := run(t.Context(), NewLimit(), unavailable)
		for i, nominal := 1, firstWait; i < len(times)-1; i, nominal = i+1, min(2*nominal, maxWait) {
			if wait := times[i] - times[i-1]; wait < nominal*3/4 || wait > min(nominal*5/4+1, maxWait) {
				t.Errorf("wait %d is %v, want about %v", i, wait, nominal)
			}
		}
		if times[len(times)-1] != window || call.Result != Exhausted {
			t.Errorf("%s after tries at %v", call.Result, times)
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
			_, times := run(t.Context(), NewLimit(), func(try int) (*http.Response, error) {
				if try == 1 {
					return answer(http.StatusTooManyRequests, c.header)
				}
				return answer(http.StatusOK, "")
			})
			if times[len(times)-1] != c.wait {
				t.Errorf("Retry-After %s: tries at %v", c.header, times)
			}
		}
	})
}

func TestTheWindowDoesNotCutASlowTryShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, _ := run(t.Context(), NewLimit(), func(try int) (*http.Response, error) {
			if try == 1 {
				return unavailable(try)
			}
			time.Sleep(2 * window)
			return answer(http.StatusOK, "")
		})
		if call.Result != Recovered || call.FirstFailure != "status 503" {
			t.Errorf("%+v", call)
		}
	})
}

func TestNothingIsSentOnceTheCallerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if call, _ := run(ctx, NewLimit(), unavailable); call.Result != Abandoned || time.Since(start) != 2*time.Second {
			t.Errorf("%s after %v", call.Result, time.Since(start))
		}
	})
}

func TestWaitersShareTheLimitAndAllLeaveWhenTheBrokerIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, outage = 200, 10 * time.Second
		limit, back := NewLimit(), time.Now().Add(outage)
		var during, recovered atomic.Int32
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				call, _ := run(t.Context(), limit, func(try int) (*http.Response, error) {
					if time.Now().After(back) {
						return answer(http.StatusOK, "")
					}
					during.Add(1)
					return unavailable(try)
				})
				if call.Result == Recovered {
					recovered.Add(1)
				}
			})
		}
		all.Wait()
		if retries := during.Load() - callers; retries > PerSecond*11 || recovered.Load() != callers || time.Since(back) > maxWait+time.Second {
			t.Errorf("%d retries in the outage; %d recovered within %v", retries, recovered.Load(), time.Since(back))
		}
	})
}

func TestSuccessesEarnRetriesForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for age, want := range map[time.Duration]int{0: PerSecond + 50, 2 * creditPeriod: PerSecond} {
			limit, got := NewLimit(), 0
			for range 50 {
				limit.succeeded()
			}
			for time.Sleep(age); limit.take(); {
				got++
			}
			if got != want {
				t.Errorf("after %v: %d retries, want %d", age, got, want)
			}
		}
	})
}
