package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
)

// Body is the body of an answer. One of up to osb.MaxReplyBytes is in memory; a longer one streams.
type Body struct {
	// RequestDone is true if net/http has finished reading the request's body.
	RequestDone bool

	head   *buffer.Buffer
	offset int
	whole  bool
	rest   io.ReadCloser
}

// NewBody returns a body that holds a copy of data.
func NewBody(data []byte) *Body {
	head := buffer.Get(len(data))
	head.Bytes = append(head.Bytes, data...)
	return &Body{head: head, whole: true, rest: http.NoBody}
}

func (b *Body) Read(p []byte) (int, error) {
	if b.head != nil && b.offset < len(b.head.Bytes) {
		n := copy(p, b.head.Bytes[b.offset:])
		b.offset += n
		return n, nil
	}
	return b.rest.Read(p)
}

// Close frees the body's memory and connection.
func (b *Body) Close() error {
	b.head.Release()
	b.head, b.whole = nil, false
	return b.rest.Close()
}

// Whole returns an answer's body if all of it is in memory. It is valid until the body is closed.
func Whole(resp *http.Response) ([]byte, bool) {
	if body, ok := resp.Body.(*Body); ok && body.whole {
		return body.head.Bytes, true
	}
	return nil, false
}

// Reply reads the fields of an answer that steer the proxy, and leaves the body as it is.
func Reply(resp *http.Response) osb.Reply {
	body, _ := Whole(resp)
	return osb.ParseReply(resp.Header, body)
}

// Discard closes an answer that will not be relayed. resp may be nil.
func Discard(resp *http.Response) {
	if resp != nil {
		_ = resp.Body.Close()
	}
}

// ReadAll is Whole for answers of up to limit bytes. After buffer.ErrTooLarge or buffer.ErrFull the
// answer can still be relayed; any other error is a *Failure.
func ReadAll(ctx context.Context, resp *http.Response, budget *buffer.Budget, limit int) ([]byte, error) {
	if data, ok := Whole(resp); ok {
		return data, nil
	}
	body := &Body{rest: resp.Body}
	resp.Body = body
	if err := body.fill(ctx, budget, resp.ContentLength, limit); err != nil {
		return nil, err
	}
	return body.head.Bytes, nil
}

func (b *Body) fill(ctx context.Context, budget *buffer.Budget, length int64, limit int) (err error) {
	b.head, err = budget.Read(ctx, b.rest, length, limit)
	if b.whole = err == nil; b.whole || errors.Is(err, buffer.ErrTooLarge) || errors.Is(err, buffer.ErrFull) {
		return err
	}
	return failure(ctx, err, true)
}
