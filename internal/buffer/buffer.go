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
	// freeSize is held outside any budget. It is no more than a connection costs anyway, and it
	// means that ordinary requests and answers never wait for memory.
	freeSize = 8 << 10
	// smallSize is the most that a small body takes.
	smallSize = 64 << 10
	// MaxWait is how long a request waits for memory.
	MaxWait = 10 * time.Second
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
	class := bits.Len(uint(max(size, minSize) - 1))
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
		pools[bits.Len(uint(size-1))].Put(b)
	}
}

// Abandon ends the loan of a buffer whose bytes may still be in use, and leaves it to the collector.
func (b *Buffer) Abandon() {
	if b != nil {
		b.keep(0)
		b.budget = nil
	}
}

// keep gives back what is reserved beyond size.
func (b *Buffer) keep(size int64) {
	small, large := min(b.small, size), min(b.large, size)
	if large > 0 {
		small = 0
	}
	for budget := b.budget; budget != nil; budget = budget.parent {
		budget.release(b.small-small, b.large-large)
	}
	b.small, b.large = small, large
}

// Budget bounds the bytes that are buffered at once. Small and large bodies have separate
// allowances, so that a few large ones cannot hold up all others.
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
	if b == nil || small+large == 0 {
		return nil
	}
	allowance := b.small
	if large > 0 {
		allowance = b.large
	}
	if !allowance.TryAcquire(small + large) {
		bounded, cancel := context.WithTimeout(ctx, MaxWait)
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
		size = min(most, freeSize)
	}
	buf := Get(size)
	buf.budget = b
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
			buf.keep(int64(cap(buf.Bytes)))
			return buf, nil
		case err != nil:
			return buf, err
		}
	}
}

// grow reserves all that a body can need from an allowance in one step; taking it bit by bit could deadlock.
func (b *Buffer) grow(ctx context.Context, most int, declared bool) (*Buffer, error) {
	size := 4 * cap(b.Bytes)
	if declared || size >= most-1 {
		size = most
	}
	var small, large int64
	if size > smallSize && b.large == 0 {
		large = int64(most - 1)
	} else if size > freeSize && b.small+b.large == 0 {
		small = int64(min(most, smallSize))
	}
	if err := b.budget.acquire(ctx, small, large); err != nil {
		return b, err
	}
	b.small, b.large = b.small+small, b.large+large
	bigger := Get(size)
	bigger.Bytes = append(bigger.Bytes, b.Bytes...)
	bigger.budget, bigger.small, bigger.large, b.budget = b.budget, b.small, b.large, nil
	b.Release()
	return bigger, nil
}
