// Package budget bounds the memory that requests hold, so that no broker or caller can take another's.
package budget

import (
	"errors"
	"sync/atomic"
)

var (
	// ErrTooLarge reports a body over the limit.
	ErrTooLarge = errors.New("the body is over the limit")
	// ErrFull reports that the share has no memory left.
	ErrFull = errors.New("requests hold as much memory as they may")
)

// RequestCost is what a request takes besides its bodies: connections, buffers and stacks.
const RequestCost = 64 << 10

// Pool is the memory of a process. Half of it goes to whoever asks first. The other half is split
// evenly between the shares, so each has room even while another has taken all that it can.
type Pool struct {
	half         int64
	used, shares atomic.Int64
}

// NewPool returns a pool of this many bytes.
func NewPool(size int64) *Pool { return &Pool{half: size / 2} }

// SetShares says how many shares are in use.
func (p *Pool) SetShares(n int) { p.shares.Store(int64(n)) }

// NewShare returns a share of the pool.
func (p *Pool) NewShare() *Share { return &Share{pool: p} }

// Share is the part of a pool that one group of requests draws on.
type Share struct {
	pool *Pool
	used atomic.Int64
}

func (s *Share) add(n int64) (own, all int64) { return s.used.Add(n), s.pool.used.Add(n) }

// Lease is the memory of one request, for use by one goroutine. The zero value has no bound.
type Lease struct {
	Share *Share
	held  int64
	// buffers hold the bodies that Recycle may reuse.
	buffers []*[]byte
}

// Grow takes n more bytes, or fails with ErrFull.
func (l *Lease) Grow(n int) error {
	if l.Share == nil {
		return nil
	}
	pool := l.Share.pool
	own, all := l.Share.add(int64(n))
	if all > pool.half && own > pool.half/max(1, pool.shares.Load()) {
		l.Share.add(-int64(n))
		return ErrFull
	}
	l.held += int64(n)
	return nil
}

// Release gives everything back.
func (l *Lease) Release() {
	if l.Share != nil {
		l.Share.add(-l.held)
	}
	l.held = 0
	l.buffers = nil
}
