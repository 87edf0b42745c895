package proxy

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"osb-proxy/internal/batch"
	"osb-proxy/internal/osb"
)

// writeTimeout is how long a caller may take to accept an answer, or each part of one that streams.
const writeTimeout = time.Minute

// write sends an answer, and returns its status.
func write(w http.ResponseWriter, answer *osb.Answer) int {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Every server of ours supports it.
	removeHopByHop(answer.Header)
	header := w.Header()
	header["Content-Type"] = nil // Keeps net/http from guessing one.
	maps.Copy(header, answer.Header)
	if header["Content-Length"] == nil && len(answer.Body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(answer.Body)))
	}
	w.WriteHeader(answer.Status)
	_, _ = w.Write(answer.Body) // A caller that left cannot be told.
	batch.Gather()              // net/http sends a short answer when the handler returns.
	return answer.Status
}

// discardBody lets a caller that is still sending finish, for a moment. Many clients report a
// connection that closes under them instead of the answer that they have already been given.
func discardBody(control *http.ResponseController, r *http.Request) {
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// prepareHeader turns the caller's header into the one that the broker gets.
func prepareHeader(header http.Header) {
	removeHopByHop(header)
	delete(header, "Expect") // The body has been read.
	// The proxy has to read the answer, so it asks for no other encoding than gzip.
	if accepted := strings.Join(header["Accept-Encoding"], ","); accepted != "" && accepted != "gzip" {
		header.Set("Accept-Encoding", "identity")
	}
}

func removeHopByHop(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			name = strings.TrimSpace(name)
			if name != "keep-alive" {
				header.Del(name)
			}
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

// relocate points a Location on the broker at the same place under the mount. Any other stays as it is.
func (m *mount) relocate(header http.Header) {
	location := header["Location"]
	if len(location) != 1 {
		return
	}
	base := m.config.URL.EscapedPath()
	target, err := url.Parse(location[0])
	if err == nil && target.Scheme == "" && target.Host == "" && target.Path != "" && within(target.EscapedPath(), base) {
		location[0] = m.config.Mount + location[0][len(base):]
	}
}
