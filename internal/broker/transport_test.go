package broker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"osb-proxy/internal/budget"
	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
)

const plainAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"

// rawBroker reads each request, and lets answer write to the connection or close it.
func rawBroker(t *testing.T, answer func(c net.Conn, r *http.Request)) (w *wire, connections *atomic.Int32) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	connections = new(atomic.Int32)
	serve := func(c net.Conn) {
		defer func() { _ = c.Close() }()
		in := bufio.NewReader(c)
		for r, err := http.ReadRequest(in); err == nil; r, err = http.ReadRequest(in) {
			_, _ = io.Copy(io.Discard, r.Body)
			answer(c, r)
		}
	}
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			connections.Add(1)
			go serve(c)
		}
	}()
	settings, err := config.ForURL("http://" + listener.Addr().String())
	rig.Must(t, err)
	w = newWire(settings)
	t.Cleanup(func() {
		w.close()
		_ = listener.Close()
	})
	return w, connections
}

func try(ctx context.Context, w *wire, method string) (*osb.Answer, *Failure) {
	answer, err := w.Try(ctx, Request{Method: method, Path: "/v2/catalog", Memory: new(budget.Lease)})
	f, _ := errors.AsType[*Failure](err)
	return answer, f
}

// keepConnection leaves an idle connection that the broker is known to keep alive.
func keepConnection(t *testing.T, w *wire) {
	t.Helper()
	for range 2 {
		if _, f := try(t.Context(), w, http.MethodGet); f != nil {
			t.Fatal(f)
		}
	}
}

func TestAnswersOfEveryShape(t *testing.T) {
	const start = "HTTP/1.1 200 OK\r\n"
	large := strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		name, raw string
		closes    bool
		// want is the body, or the failure. connections is how many two requests take.
		want        string
		connections int32
	}{
		{name: "plain", raw: plainAnswer, want: "{}", connections: 1},
		{name: "large", raw: start + "Content-Length: 1048576\r\n\r\n" + large, want: large, connections: 1},
		{name: "chunked", raw: start + "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", want: "{}", connections: 1},
		{name: "with a trailer", raw: start + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nSum: 1\r\n\r\n", want: "{}", connections: 1},
		{name: "with bare line feeds", raw: "HTTP/1.1 200 OK\nContent-Length: 2\n\n{}", want: "{}", connections: 1},
		{name: "with its length twice", raw: start + "Content-Length: 2\r\nContent-Length: 2\r\n\r\n{}", want: "{}", connections: 1},
		{name: "with a trailer that none may have", raw: start + "Trailer: Content-Type\r\nContent-Length: 2\r\n\r\n{}", want: "{}", connections: 1},
		{name: "with two lengths", raw: start + "Content-Length: 2\r\nContent-Length: 1\r\n\r\n{}", want: "the answer was cut short or not HTTP", connections: 2},
		{name: "after an interim one", raw: "HTTP/1.1 103 Early Hints\r\n\r\n" + plainAnswer, want: "{}", connections: 1},
		{name: "with no content", raw: "HTTP/1.1 204 No Content\r\n\r\n", want: "", connections: 1},
		{name: "ended by closing", raw: "HTTP/1.0 200 OK\r\n\r\n{}", closes: true, want: "{}", connections: 2},
		{name: "that asks to close", raw: start + "Connection: close\r\nContent-Length: 2\r\n\r\n{}", want: "{}", connections: 2},
		{name: "with bytes left over", raw: plainAnswer + "HTTP/1.1 410 Gone\r\n\r\n", want: "{}", connections: 2},
		{name: "cut short", raw: start + "Content-Length: 9\r\n\r\n{}", closes: true, want: "the connection was dropped after the request was sent", connections: 2},
		{name: "not HTTP", raw: "a secret\r\n\r\n", closes: true, want: "the answer was cut short or not HTTP", connections: 2},
		{name: "with a long header", raw: start + "X: " + large[:maxHeaderBytes] + "\r\n\r\n", want: "the answer is too large to hold", connections: 2},
		{name: "over the limit", raw: start + "Content-Length: 99999999\r\n\r\n", want: "the answer is too large to hold", connections: 2},
	} {
		w, connections := rawBroker(t, func(conn net.Conn, _ *http.Request) {
			_, _ = io.WriteString(conn, c.raw)
			if c.closes {
				_ = conn.Close()
			}
		})
		for range 2 {
			answer, f := try(t.Context(), w, http.MethodGet)
			if (f == nil && string(answer.Body) != c.want) || (f != nil && (f.Cause != c.want || !f.Sent)) {
				t.Errorf("an answer %s gave %.80v, %+v", c.name, answer, f)
			}
		}
		if got := connections.Load(); got != c.connections {
			t.Errorf("two answers %s took %d connections, want %d", c.name, got, c.connections)
		}
	}
}

func TestOnlyAGETIsRepeatedWhenAKeptConnectionIsDropped(t *testing.T) {
	for method, want := range map[string]int32{http.MethodGet: 4, http.MethodPatch: 3, http.MethodDelete: 3} {
		var requests atomic.Int32
		w, _ := rawBroker(t, func(c net.Conn, _ *http.Request) {
			if requests.Add(1) == 3 {
				_ = c.Close()
			}
			_, _ = io.WriteString(c, plainAnswer)
		})
		keepConnection(t, w)
		_, f := try(t.Context(), w, method)
		if requests.Load() != want || (f != nil && f.Sent) != (method != http.MethodGet) {
			t.Errorf("%s: the broker got %d requests, and the failure is %+v", method, requests.Load(), f)
		}
	}
}

func TestAnIdleConnectionThatTheBrokerClosedIsNotUsed(t *testing.T) {
	kept := make(chan net.Conn, 3)
	w, _ := rawBroker(t, func(c net.Conn, _ *http.Request) {
		kept <- c
		_, _ = io.WriteString(c, plainAnswer)
	})
	keepConnection(t, w)
	rig.Must(t, (<-kept).Close())
	rig.Eventually(t, "the close arrives", func() bool { return !w.idle[0].isQuiet() })
	if _, f := try(t.Context(), w, http.MethodPatch); f != nil {
		t.Errorf("the update failed: %+v", f)
	}
}

func TestTheBrokerSeesACallerHangUp(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan error)
	w, _ := rawBroker(t, func(c net.Conn, _ *http.Request) {
		hangUp()
		_, err := c.Read(make([]byte, 1))
		ended <- err
	})
	_, f := try(ctx, w, http.MethodPatch)
	if f == nil || f.Kind != Cancelled || !f.Sent || <-ended == nil {
		t.Errorf("the failure is %+v", f)
	}
}

func TestNothingIsSentToABrokerThatIsDown(t *testing.T) {
	settings, err := config.ForURL("http://127.0.0.1:" + rig.FreePort())
	rig.Must(t, err)
	if _, f := try(t.Context(), newWire(settings), http.MethodPut); f == nil || f.Sent || f.Permanent {
		t.Errorf("the failure is %+v", f)
	}
}

func TestAnEditedBodyArrivesWholeWhateverItsRuns(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // What is missing shows in the answer.
		_, _ = w.Write(append(body, r.Header.Get("Content-Md5")...))
	}))
	defer echo.Close()
	settings, err := config.ForURL(echo.URL)
	rig.Must(t, err)
	w := newWire(settings)
	defer w.close()

	gen.Check(t, func(t *rapid.T) {
		parameters := map[string]string{}
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 5_000, 20_000}), 1, 8).Draw(t, "sizes") {
			parameters[fmt.Sprint("key", i)] = strings.Repeat(fmt.Sprint(i), size)
		}
		request, _ := osb.ParseRequest([]byte(`{"parameters":` + gen.Text(parameters) + `}`))
		var edits osb.Edits
		edits.Remove(request.Parameters, func(int) bool { return rapid.Bool().Draw(t, "removed") })
		edits.EditEnvelope(request, osb.Envelope{PlanID: "p"})

		header := http.Header{"Content-Md5": {"of the body as it came"}}
		answer, err := w.Try(t.Context(), Request{Method: http.MethodPatch, Path: "/", Header: header, Body: request.Body, Edits: edits, Memory: new(budget.Lease)})
		if err != nil || !bytes.Equal(answer.Body, edits.Apply(request.Body)) {
			t.Fatalf("the broker got another body, or its digest: %v", err)
		}
	})
}
