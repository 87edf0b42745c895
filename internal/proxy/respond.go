package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// writeTimeout is how long a caller may take to accept an answer, or each part of one that streams.
const writeTimeout = time.Minute

// respond answers the caller. It returns the status, or 0 for none, and whether all of the answer went out.
func (x *exchange) respond(w http.ResponseWriter, resp *http.Response, err error) (status int, complete bool) {
	if other, ok := errors.AsType[relay](err); ok {
		resp = other.resp
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Every server of ours supports it.
	if resp == nil {
		own, ok := errors.AsType[*osb.Error](err)
		if !ok || x.hangUp || x.ctx.Err() != nil && own.Status == http.StatusServiceUnavailable {
			return 0, false
		}
		if identity := x.r.Header[osb.HeaderRequestIdentity]; identity != nil {
			w.Header()[osb.HeaderRequestIdentity] = identity
		}
		if own.Status == http.StatusUnauthorized {
			w.Header().Set("Www-Authenticate", `Basic realm="osb-proxy"`)
		}
		if !x.received && x.r.ContentLength != 0 {
			_ = control.EnableFullDuplex()
			w.Header().Set("Connection", "close")
			defer x.discardBody(control)
		}
		own.Write(w)
		return own.Status, true
	}
	defer upstream.Discard(resp)
	if x.call.Result == retry.Abandoned {
		return 0, false
	}

	removeHopByHop(resp.Header)
	header := w.Header()
	header["Content-Type"] = nil // Keeps net/http from guessing one.
	maps.Copy(header, resp.Header)
	if location := header["Location"]; len(location) == 1 {
		location[0] = x.broker.relocate(location[0])
	}
	body, whole := upstream.Whole(resp)
	if whole && len(body) > 0 && resp.ContentLength != int64(len(body)) && len(resp.Trailer) == 0 {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	for name := range resp.Trailer {
		header.Add("Trailer", name)
	}
	w.WriteHeader(resp.StatusCode)
	if complete = true; whole {
		_, _ = w.Write(body) // A caller that left cannot be told.
	} else {
		complete = stream(w, control, resp.Body)
	}
	for name, values := range resp.Trailer {
		header[name] = values
	}
	return resp.StatusCode, complete
}

// discardBody lets a caller that is still sending finish, for a moment. Many clients report a
// connection that closes under them instead of the answer that they have already been given.
func (x *exchange) discardBody(control *http.ResponseController) {
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.Copy(io.Discard, x.r.Body)
	}
}

func stream(w io.Writer, control *http.ResponseController, body io.Reader) bool {
	chunk := buffer.Get(32 << 10)
	defer chunk.Release()
	for {
		n, readErr := body.Read(chunk.Bytes[:cap(chunk.Bytes)])
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := w.Write(chunk.Bytes[:n]); err != nil || control.Flush() != nil || readErr != nil {
			return err == nil && errors.Is(readErr, io.EOF)
		}
	}
}

// relocate points a path on the broker at the same place under the mount. Any other location stays as it is.
func (b *broker) relocate(location string) string {
	target, err := url.Parse(location)
	if err != nil || b.Mount == b.basePath || target.Scheme != "" || target.Host != "" || target.Path == "" || !within(target.EscapedPath(), b.basePath) {
		return location
	}
	return b.Mount + location[len(b.basePath):]
}
