// Package buffer holds message bodies in pooled memory, within a bound on how much is held at once.
package buffer

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	minSize   = 1 << 10
	maxPooled = 1 << 20
	// smallSize is as much as a body may take before it has shown that it is large.
	smallSize = 64 << 10
	maxWait   = 10 * time.Second
)

var (
	// ErrTooLarge reports a body over the limit.
	ErrTooLarge = errors.New("the body is over the limit")
	// ErrFull reports that no memory became free in time.
	ErrFull = errors.New("too many bytes are buffered")
)

// pools holds buffers by the power of two of their capacity.
var pools [21]sync.Pool

// Buffer is a byte slice on loan.
type Buffer struct {
	Bytes []byte

	budget       *Budget
	small, large int64
}

// Get returns an empty buffer with room for size bytes, outside any budget.
func Get(size int) *Buffer {
	if size > maxPooled {
		return &Buffer{Bytes: make([]byte, 0, size)}
	}
	class := bits.Len(uint(max(size, minSize) - 1)) //nolint:gosec // Positive.
	if b, ok := pools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{Bytes: make([]byte, 0, 1<<class)}
}

// Release ends the loan. Nothing may use the bytes afterwards. b may be nil.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	b.Abandon()
	if size := cap(b.Bytes); size <= maxPooled && size&(size-1) == 0 {
		b.Bytes = b.Bytes[:0]
		pools[bits.Len(uint(size-1))].Put(b) //nolint:gosec // Positive.
	}
}

// Abandon ends the loan of a buffer whose bytes may still be in use, and leaves it to the collector.
func (b *Buffer) Abandon() {
	if b == nil {
		return
	}
	for budget := b.budget; budget != nil; budget = budget.parent {
		budget.release(b.small, b.large)
	}
	b.budget, b.small, b.large = nil, 0, 0
}

// Budget bounds the bytes that are buffered at once. Small and large bodies have separate
// allowances, so that a few large ones cannot hold up ordinary requests.
type Budget struct {
	small, large *semaphore.Weighted
	parent       *Budget
}

// NewBudget returns a budget that also draws on parent, which may be nil.
// large must cover the largest limit that Read is given.
func NewBudget(parent *Budget, small, large int64) *Budget {
	return &Budget{semaphore.NewWeighted(small), semaphore.NewWeighted(large), parent}
}

func (b *Budget) release(small, large int64) {
	if small > 0 {
		b.small.Release(small)
	}
	if large > 0 {
		b.large.Release(large)
	}
}

// acquire takes from one of the two allowances, here and in every parent.
func (b *Budget) acquire(ctx context.Context, small, large int64) error {
	if b == nil {
		return nil
	}
	allowance := b.small
	if large > 0 {
		allowance = b.large
	}
	if !allowance.TryAcquire(small + large) {
		bounded, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		if allowance.Acquire(bounded, small+large) != nil {
			return ErrFull
		}
	}
	err := b.parent.acquire(ctx, small, large)
	if err != nil {
		b.release(small, large)
	}
	return err
}

// Read reads r to its end. length is its declared length, or -1. The buffer is never nil: after
// ErrTooLarge or ErrFull it holds what was consumed, so that the caller can still relay the body.
func (b *Budget) Read(ctx context.Context, r io.Reader, length int64, limit int) (*Buffer, error) {
	if length > int64(limit) {
		return Get(0), ErrTooLarge
	}
	// One byte more than the most that can come, so that the end is seen without growing.
	most, size := limit+1, minSize
	if length >= 0 {
		most = int(length) + 1
		size = min(most, smallSize)
	}
	small := int64(max(min(most, smallSize), minSize))
	if err := b.acquire(ctx, small, 0); err != nil {
		return Get(0), err
	}
	buf := Get(size)
	buf.budget, buf.small = b, small
	for {
		if len(buf.Bytes) == cap(buf.Bytes) {
			var err error
			if buf, err = buf.grow(ctx, most, length >= 0); err != nil {
				return buf, err
			}
		}
		n, err := r.Read(buf.Bytes[len(buf.Bytes):cap(buf.Bytes)])
		switch buf.Bytes = buf.Bytes[:len(buf.Bytes)+n]; {
		case len(buf.Bytes) >= most:
			return buf, ErrTooLarge
		case err == io.EOF:
			return buf, nil
		case err != nil:
			return buf, err
		}
	}
}

// grow reserves all that a large body can need in one step; taking it bit by bit could deadlock.
func (b *Buffer) grow(ctx context.Context, most int, declared bool) (*Buffer, error) {
	size := 4 * cap(b.Bytes)
	if declared || size >= most-1 {
		size = most
	}
	if size > smallSize && b.large == 0 {
		if err := b.budget.acquire(ctx, 0, int64(most-1)); err != nil {
			return b, err
		}
		b.large = int64(most - 1)
	}
	bigger := Get(size)
	bigger.Bytes = append(bigger.Bytes, b.Bytes...)
	bigger.budget, bigger.small, bigger.large, b.budget = b.budget, b.small, b.large, nil
	b.Release()
	return bigger, nil
}
