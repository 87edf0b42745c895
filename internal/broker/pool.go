package broker

import (
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	maxIdle     = 128
	idleTimeout = 30 * time.Second
	// settleTime is how long a broker that closes after each answer, without saying so, may take to do it.
	settleTime = 250 * time.Millisecond
)

// conn is a connection to the broker, with TLS if its URL calls for that.
type conn struct {
	net.Conn
	// socket is the TCP connection beneath.
	socket *net.TCPConn
	raw    syscall.RawConn
	// used is true once it has carried an answer.
	used      bool
	idleSince time.Time
}

// abort closes the connection without waiting for the other side.
func (c *conn) abort() { _ = c.socket.Close() }

// isQuiet reports whether the broker has neither closed the idle connection nor sent anything on it.
func (c *conn) isQuiet() bool {
	var peekErr error
	err := c.raw.Control(func(fd uintptr) {
		_, _, peekErr = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}

// pool holds the idle connections to one broker. The zero value is empty.
type pool struct {
	mu sync.Mutex
	// idle is ordered from the longest idle to the shortest.
	idle []*conn
	// keepsAlive is true if the last connection that was reused had stayed open.
	keepsAlive bool
	sweeper    *time.Timer
	closed     bool
}

// take returns an idle connection that is still open, or nil.
func (p *pool) take(repeatable bool) *conn {
	for {
		c := p.pop(repeatable)
		if c == nil || c.isQuiet() {
			return c
		}
		c.abort()
	}
}

func (p *pool) pop(repeatable bool) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := len(p.idle) - 1
	if i >= 0 && !repeatable && !p.keepsAlive {
		i = 0
		if time.Since(p.idle[0].idleSince) < settleTime {
			return nil
		}
	}
	if i < 0 {
		return nil
	}
	c := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return c
}

func (p *pool) noteReuse(stayedOpen bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepsAlive = stayedOpen
}

func (p *pool) put(c *conn) {
	c.used = true
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		c.abort()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleTimeout, p.sweep)
	}
}

// sweep closes the connections that have been idle for too long.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && (p.closed || time.Since(p.idle[0].idleSince) >= idleTimeout) {
		p.idle[0].abort()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	if len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(idleTimeout-time.Since(p.idle[0].idleSince), p.sweep)
	}
}

// close closes the idle connections, and each of the others when its request ends.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
