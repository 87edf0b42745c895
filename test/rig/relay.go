package rig

import (
	"io"
	"net"
	"net/url"
	"sync"
	"testing"
)

// Relay passes TCP connections on to a server on loopback, and can fail as a network does.
type Relay struct {
	// URL is the server's, with the relay's address.
	URL string

	target string
	// flowing is locked for writing while the relay is paused.
	flowing sync.RWMutex
	mu      sync.Mutex
	isCut   bool
	open    []net.Conn
}

// NewRelay starts a relay to the server at serverURL, for the length of the test.
func NewRelay(t testing.TB, serverURL string) *Relay {
	t.Helper()
	parsed, err := url.Parse(serverURL)
	Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	r := &Relay{target: parsed.Host}
	parsed.Host = listener.Addr().String()
	r.URL = parsed.String()
	go r.accept(listener)
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut()
	})
	return r
}

// Cut closes every connection, and each new one until Restore.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isCut = true
	for _, conn := range r.open {
		_ = conn.Close()
	}
	r.open = nil
}

// Restore ends a Cut.
func (r *Relay) Restore() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isCut = false
}

// Pause holds back all bytes until resume is called. They arrive then, even if their sender has given up.
func (r *Relay) Pause() (resume func()) {
	r.flowing.Lock()
	return sync.OnceFunc(r.flowing.Unlock)
}

func (r *Relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		r.connect(client)
	}
}

func (r *Relay) connect(client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isCut {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		_ = client.Close()
		return
	}
	r.open = append(r.open, client, server)
	go r.pass(server, client)
	go r.pass(client, server)
}

func (r *Relay) pass(to, from net.Conn) {
	_, _ = io.Copy(pausedWriter{to, &r.flowing}, from)
	_ = to.Close()
}

type pausedWriter struct {
	to      io.Writer
	flowing *sync.RWMutex
}

func (w pausedWriter) Write(p []byte) (int, error) {
	w.flowing.RLock()
	defer w.flowing.RUnlock()
	return w.to.Write(p)
}
