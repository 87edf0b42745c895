package broker

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// RetriesPerSecond is the retries that a broker gets even while nothing succeeds.
	RetriesPerSecond = 10
	// creditPeriod is half the longest time for which a success earns a retry.
	creditPeriod = 5 * time.Second
)

// limit bounds the retries to one broker, so that they cannot prolong an outage.
type limit struct {
	floor *rate.Limiter

	mu      sync.Mutex
	period  int64
	credits [2]int // Earned in this period and in the one before.
}

// newLimit returns a limit of RetriesPerSecond, plus one retry for each recent success.
func newLimit() *limit { return &limit{floor: rate.NewLimiter(RetriesPerSecond, RetriesPerSecond)} }

func (l *limit) expire() {
	period := time.Now().UnixNano() / int64(creditPeriod)
	switch period {
	case l.period:
	case l.period + 1:
		l.credits = [2]int{0, l.credits[0]}
	default:
		l.credits = [2]int{}
	}
	l.period = period
}

func (l *limit) succeeded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire()
	l.credits[0]++
}

func (l *limit) take() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire()
	for i := len(l.credits) - 1; i >= 0; i-- {
		if l.credits[i] > 0 {
			l.credits[i]--
			return true
		}
	}
	return l.floor.Allow()
}

// outageGap is how long a broker must go without a failure for the next one to begin a new outage.
const outageGap = 30 * time.Second

// outage is the run of failures that a broker is in, if any.
type outage struct {
	mu          sync.Mutex
	began, last time.Time
}

// note takes account of one try.
func (o *outage) note(failed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !failed {
		o.began = time.Time{}
		return
	}
	now := time.Now()
	if o.began.IsZero() || now.Sub(o.last) > outageGap {
		o.began = now
	}
	o.last = now
}

// windowStart returns when the window of a request that arrived then began.
func (o *outage) windowStart(arrived time.Time) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.began.IsZero() && o.began.Before(arrived) {
		return o.began
	}
	return arrived
}
