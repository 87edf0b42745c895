package retry

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// PerSecond is the retries that a broker gets even while nothing succeeds.
	PerSecond = 10
	// creditPeriod is half the longest time for which a success earns a retry.
	creditPeriod = 5 * time.Second
)

// Limit bounds the retries to one broker, so that they cannot prolong an outage.
type Limit struct {
	floor *rate.Limiter

	mu      sync.Mutex
	period  int64
	credits [2]int // Earned in this period and in the one before.
}

// NewLimit returns a limit of PerSecond, plus one retry for each recent success.
func NewLimit() *Limit { return &Limit{floor: rate.NewLimiter(PerSecond, PerSecond)} }

func (l *Limit) expire() {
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

func (l *Limit) succeeded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire()
	l.credits[0]++
}

func (l *Limit) take() bool {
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
