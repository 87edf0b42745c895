package ledger

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"osb-proxy/internal/store"
)

const (
	maxLockWait     = 8 * time.Second
	exclusiveWeight = 1 << 30
)

// LockKey names a lock. An instance has two, so that a stranger's request cannot hold up the platform's.
type LockKey struct {
	store.Key
	Trusted bool
}

// locks has an entry for each instance that an update holds or waits for, and no others.
type locks struct {
	mu      sync.Mutex
	entries map[LockKey]*lockEntry
}

type lockEntry struct {
	*semaphore.Weighted
	users int
	// lives counts the provisions and deletions of the instance.
	lives atomic.Uint64
}

// Lock is an update's lock on its instance, within this process. The zero value holds nothing.
type Lock struct {
	locks  *locks
	entry  *lockEntry
	key    LockKey
	weight int64
	life   uint64
}

// Lock waits for an instance. Updates that leave the record as it is share the lock. One that changes
// it is exclusive, so that the record follows the order in which the broker gets them.
func (l *Ledger) Lock(ctx context.Context, key LockKey, exclusive bool) (Lock, error) {
	lock := Lock{locks: &l.locks, entry: l.locks.join(key), key: key}
	lock.life = lock.entry.lives.Load()
	weight := int64(1)
	if exclusive {
		weight = exclusiveWeight
	}
	if !lock.entry.TryAcquire(weight) {
		ctx, cancel := context.WithTimeout(ctx, maxLockWait)
		defer cancel()
		if err := lock.entry.Acquire(ctx, weight); err != nil {
			lock.Unlock()
			return Lock{}, err
		}
	}
	lock.weight = weight
	return lock, nil
}

func (ls *locks) join(key LockKey) *lockEntry {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.entries == nil {
		ls.entries = map[LockKey]*lockEntry{}
	}
	entry := ls.entries[key]
	if entry == nil {
		entry = &lockEntry{Weighted: semaphore.NewWeighted(exclusiveWeight)}
		ls.entries[key] = entry
	}
	entry.users++
	return entry
}

// Unlock may be called more than once.
func (l *Lock) Unlock() {
	if l.entry == nil {
		return
	}
	l.entry.Release(l.weight)
	l.locks.mu.Lock()
	defer l.locks.mu.Unlock()
	l.entry.users--
	if l.entry.users == 0 {
		delete(l.locks.entries, l.key)
	}
	*l = Lock{}
}

// IsExclusive reports whether no other update holds the instance.
func (l *Lock) IsExclusive() bool { return l.weight == exclusiveWeight }

// IsSuperseded reports whether the instance has been deleted or provisioned since the lock was asked for.
func (l *Lock) IsSuperseded() bool { return l.entry != nil && l.entry.lives.Load() != l.life }

// Supersede tells the updates that hold an instance that it is no longer the one they were meant for.
func (l *Ledger) Supersede(key store.Key) {
	l.locks.mu.Lock()
	defer l.locks.mu.Unlock()
	for _, trusted := range []bool{false, true} {
		if entry := l.locks.entries[LockKey{key, trusted}]; entry != nil {
			entry.lives.Add(1)
		}
	}
}
