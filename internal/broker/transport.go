package broker

import (
	"bufio"
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"osb-proxy/internal/batch"
	"osb-proxy/internal/budget"
	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// Request is a request to a broker.
type Request struct {
	Method string
	// Path is escaped, and relative to the broker's URL.
	Path, Query string
	// Header holds no hop-by-hop header. Nothing changes it.
	Header http.Header
	// Body is sent with Edits applied.
	Body  []byte
	Edits osb.Edits
	// Memory pays for the answer.
	Memory *budget.Lease
	// Authorization, if set, replaces the header's.
	Authorization string
	// NewConnection is for a request that cannot be sent twice. A kept-alive connection may be closed
	// just as it is used, and nothing tells that from a broker that read the request and crashed.
	NewConnection bool
}

// replaces reports whether the caller's header of this name no longer holds.
func (r *Request) replaces(name string) bool {
	switch name {
	case "Content-Length":
		return true
	case "Authorization":
		return r.Authorization != ""
	}
	return len(r.Edits) > 0 && osb.IsDigest(name)
}

// Transport makes a single try. It follows no redirect, and repeats no request that may have changed
// anything. Its errors are *Failure.
type Transport interface {
	Try(ctx context.Context, r Request) (*osb.Answer, error)
}

const (
	// tryTimeout bounds a try for a caller who never hangs up. Platforms do, long before.
	tryTimeout     = 10 * time.Minute
	maxAnswerBytes = schema.MaxCatalogBytes
	maxHeaderBytes = 16 << 10
)

// wire speaks HTTP/1.1, as platforms do. It works on the caller's goroutine,
// where net/http's client hands each request to two more.
type wire struct {
	pool
	dialer *dialer
	host   string
	// base goes before a request's path.
	base string
}

func newWire(b *config.Broker) *wire {
	w := &wire{dialer: newDialer(b), host: b.URL.Host, base: b.URL.EscapedPath()}
	if w.dialer.relays() {
		w.base = b.URL.String()
	}
	return w
}

// Try makes one try.
func (w *wire) Try(ctx context.Context, r Request) (*osb.Answer, error) {
	repeatable := r.Method == http.MethodGet
	if !r.NewConnection {
		if c := w.take(repeatable); c != nil {
			answer, reached, err := w.exchange(ctx, c, &r)
			closedByBroker := reached < answering && isDropped(err)
			w.noteReuse(!closedByBroker)
			if !closedByBroker || (reached == sent && !repeatable) {
				return answer, describe(ctx, err, reached)
			}
		}
	}
	c, err := w.dialer.dial(ctx)
	if err != nil {
		return nil, failure(ctx, err, false)
	}
	answer, reached, err := w.exchange(ctx, c, &r)
	return answer, describe(ctx, err, reached)
}

// progress is how far an exchange came.
type progress uint8

const (
	unsent progress = iota
	sent
	answering
)

func describe(ctx context.Context, err error, reached progress) error {
	if err == nil {
		return nil
	}
	return failure(ctx, err, reached >= sent)
}

// codec is the buffers of one exchange. Idle connections hold none.
type codec struct {
	request fasthttp.RequestHeader
	// pieces is the request. Its short parts lie in out.
	pieces net.Buffers
	out    []byte
	// in reads from source, which bounds the header.
	in     *bufio.Reader
	source io.LimitedReader
}

var codecs = sync.Pool{New: func() any { return &codec{in: bufio.NewReaderSize(nil, maxHeaderBytes)} }}

func (k *codec) release() {
	const maxKept = 128 << 10
	k.source.R = nil
	k.pieces = slices.Delete(k.pieces, 0, len(k.pieces))
	if cap(k.out) > maxKept {
		k.out = nil
	}
	codecs.Put(k)
}

// exchange sends a request and reads its answer. It then keeps the connection or closes it.
func (w *wire) exchange(ctx context.Context, c *conn, r *Request) (answer *osb.Answer, reached progress, err error) {
	k, _ := codecs.Get().(*codec)
	defer k.release()
	reusable := false
	stop := context.AfterFunc(ctx, c.abort)
	defer func() {
		if stop() && reusable {
			w.put(c)
		} else {
			c.abort()
		}
	}()
	if ctx.Err() != nil {
		return nil, unsent, ctx.Err()
	}

	_ = c.SetDeadline(time.Now().Add(tryTimeout)) // If that fails, so does the write.
	w.encode(k, r)
	batch.Gather()
	unsentPieces := k.pieces // Writing uses them up.
	_, writeErr := unsentPieces.WriteTo(c.Conn)
	batch.Gather() // By then the answer is often there, which spares a read that finds nothing.
	// A broker may answer and hang up without reading all of the request.
	k.source = io.LimitedReader{R: c, N: maxHeaderBytes}
	k.in.Reset(&k.source)
	if _, err := k.in.Peek(1); err != nil {
		// In TLS 1.3, a client certificate is turned down only after the handshake seems to have ended.
		if writeErr != nil || (isAlert(err) && !c.used) {
			return nil, unsent, err
		}
		return nil, sent, err
	}
	answer, closes, err := k.readAnswer(r.Memory)
	reusable = writeErr == nil && !closes && k.in.Buffered() == 0
	return answer, answering, err
}

func (w *wire) encode(k *codec, r *Request) {
	h := &k.request
	h.Reset()
	h.DisableSpecialHeader() // So that it adds, merges and drops nothing.
	h.DisableNormalizing()
	h.SetMethod(r.Method)
	k.out = append(append(k.out[:0], w.base...), r.Path...)
	if r.Query != "" {
		k.out = append(append(k.out, '?'), r.Query...)
	}
	h.SetRequestURIBytes(k.out)
	h.Add("Host", w.host)
	for name, values := range r.Header {
		if r.replaces(name) {
			continue
		}
		for _, value := range values {
			h.Add(name, value)
		}
	}
	if r.Authorization != "" {
		h.Add("Authorization", r.Authorization)
	}
	if w.dialer.relays() && w.dialer.proxyLogin != "" {
		h.Add("Proxy-Authorization", w.dialer.proxyLogin)
	}
	if len(r.Body) > 0 || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		h.Add("Content-Length", strconv.Itoa(r.Edits.Size(len(r.Body))))
	}
	k.out = h.AppendBytes(k.out[:0])
	k.addBody(r)
}

// addBody gathers the header and the body's short runs, and leaves the long ones where they are.
func (k *codec) addBody(r *Request) {
	const long = 16 << 10 // A TLS record, so that no more writes are needed than for a copy.
	start := 0
	for kept, added := range r.Edits.Pieces(r.Body) {
		if len(kept) < long {
			k.out = append(k.out, kept...)
		} else {
			k.pieces = append(k.pieces, k.out[start:], kept)
			start = len(k.out)
		}
		k.out = append(k.out, added...)
	}
	k.pieces = append(k.pieces, k.out[start:])
}

// readAnswer uses net/http's parser, so that what a platform could read directly can be read here.
// fasthttp's turns down bare line feeds, a repeated Content-Length and some trailers.
func (k *codec) readAnswer(memory *budget.Lease) (answer *osb.Answer, closes bool, err error) {
	response, err := http.ReadResponse(k.in, nil)
	for err == nil && response.StatusCode < http.StatusOK { // Interim answers are not relayed.
		response, err = http.ReadResponse(k.in, nil)
	}
	if err != nil && k.source.N == 0 {
		return nil, true, budget.ErrTooLarge
	}
	if err != nil {
		return nil, true, err
	}
	k.source.N = math.MaxInt64 // The body has a limit of its own.
	body, err := memory.ReadAll(response.Body, response.ContentLength, maxAnswerBytes)
	if err != nil {
		return nil, true, err
	}
	return &osb.Answer{Status: response.StatusCode, Header: response.Header, Body: body}, response.Close, nil
}
