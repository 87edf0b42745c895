package main

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"os"
	"runtime/debug"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/test/rig"
)

// floor starts the least that a filter on net/http can do: relay, and read the JSON once.
func (b *bench) floor() *target {
	address := "127.0.0.1:" + rig.FreePort()
	return b.start(&target{name: "bare net/http", url: "http://" + address}, "0", must(os.Executable()), "floor", address, b.brokerURL())
}

func serveFloor(address, broker string) error {
	debug.SetGCPercent(800)
	transport := &http.Transport{MaxIdleConnsPerHost: 128, WriteBufferSize: 64 << 10, DisableCompression: true}
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		_, _ = body.ReadFrom(r.Body)
		req, err := http.NewRequestWithContext(r.Context(), r.Method, broker+r.RequestURI, bytes.NewReader(body.Bytes()))
		if err != nil || body.Len() > 0 && !jsontext.Value(body.Bytes()).IsValid() {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		req.Header = r.Header
		resp, err := transport.RoundTrip(req)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		maps.Copy(w.Header(), resp.Header)
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body)
	}))
}
