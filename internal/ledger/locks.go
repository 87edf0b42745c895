package ledger

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"osb-proxy/internal/store"
)

const (
	maxLockWait = 30 * time.Second
	exclusive   = 1 << 30
)

// locks has an entry for each instance that a request holds or waits for, and no others.
type locks struct {
	mu   sync.Mutex
	held map[store.Key]*lock
}

type lock struct {
	*semaphore.Weighted
	users int
}

// Hold is a turn at one instance. The zero value holds nothing.
type Hold struct {
	locks  *locks
	lock   *lock
	key    store.Key
	weight int64
}

// Lock waits for a turn at an instance within this process. Updates that leave the record as it is
// share a turn. One that changes it is alone, so that no other goes out with a plan that it replaces.
func (l *Ledger) Lock(ctx context.Context, key store.Key, alone bool) (Hold, error) {
	h := Hold{locks: &l.locks, key: key}
	l.locks.mu.Lock()
	if h.lock = l.locks.held[key]; h.lock == nil {
		if l.locks.held == nil {
			l.locks.held = map[store.Key]*lock{}
		}
		h.lock = &lock{Weighted: semaphore.NewWeighted(exclusive)}
		l.locks.held[key] = h.lock
	}
	h.lock.users++
	l.locks.mu.Unlock()

	weight := int64(1)
	if alone {
		weight = exclusive
	}
	if !h.lock.TryAcquire(weight) {
		ctx, cancel := context.WithTimeout(ctx, maxLockWait)
		defer cancel()
		if err := h.lock.Acquire(ctx, weight); err != nil {
			h.Release()
			return h, err
		}
	}
	h.weight = weight
	return h, nil
}

// Release ends the turn. It may be called more than once.
func (h *Hold) Release() {
	if h.lock == nil {
		return
	}
	h.lock.Release(h.weight)
	h.locks.mu.Lock()
	defer h.locks.mu.Unlock()
	if h.lock.users--; h.lock.users == 0 {
		delete(h.locks.held, h.key)
	}
	h.lock = nil
}
