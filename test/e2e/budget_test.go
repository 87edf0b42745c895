package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// Requests are added one at a time, and the broker holds each, until the proxy turns one away.
func TestRequestsPastABrokersBudgetAreTurnedAway(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, body string
		// tooMany would not fit in the chart's memory.
		tooMany int
	}{
		{"large bodies", strings.Repeat("x", 4<<20), 64},
		{"no bodies", "", 3000},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			arrived := make(chan struct{}, c.tooMany+1)
			released := make(chan struct{})
			release := sync.OnceFunc(func() { close(released) })
			defer release()
			p := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				arrived <- struct{}{}
				<-released
			}), "")
			bind := func() rig.Answer { return p.Do(http.MethodPut, bindingPath, c.body) }

			var held []<-chan rig.Answer
			for turnedAway := false; !turnedAway; {
				if len(held) == c.tooMany {
					t.Fatalf("%d requests are held at once", len(held))
				}
				answer := inBackground(bind)
				select {
				case <-arrived:
					held = append(held, answer)
				case a := <-answer:
					want(t, a, http.StatusServiceUnavailable, "ProxyBusy")
					turnedAway = true
				}
			}
			t.Logf("%d requests were held", len(held))

			release()
			for _, answer := range held {
				want(t, <-answer, http.StatusOK)
			}
			rig.Eventually(t, "the budget is given back", func() bool { return bind().Succeeded() })
		})
	}
}

func TestAnnouncedBytesCostNothing(t *testing.T) {
	t.Parallel()
	_, p := startPlain(t)
	const header = "PATCH " + instancePath + " HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 4194304\r\n\r\n"
	for range 64 {
		answer := raw(t, p.URL, header+strings.Repeat(" ", 9000))
		line, _ := answer.ReadString('\n') // It comes once the proxy has begun to read the body.
		rig.Contains(t, line, "100 Continue")
	}
	want(t, p.Edit("db", sim.Object{"size": strings.Repeat("x", 1<<20)}), http.StatusOK)
}

func TestACatalogThatCameWhileMemoryWasShortIsReadLater(t *testing.T) {
	t.Parallel()
	catalog := append(twoPlans(createSchema, closedUpdateSchema), bytes.Repeat([]byte(" "), 7<<20)...)
	broker, p := startGeneric(t, catalog, rejectsRegion)
	p.Provision("db", sized("eu", 1))

	// Five large binds leave room for a request, but not for the catalog as well.
	const binds = 5
	var arrived atomic.Int32
	var answered sync.WaitGroup
	release := make(chan struct{})
	broker.SetFault(failing(http.MethodPut, binds, sim.Fault{Status: http.StatusCreated, Then: func() { arrived.Add(1); <-release }}))
	for range binds {
		answered.Go(func() { p.Do(http.MethodPut, bindingPath, strings.Repeat("x", 4<<20)) })
	}
	if !rig.Await(time.Minute, func() bool { return arrived.Load() == binds }) {
		t.Errorf("only %d binds fit", arrived.Load())
	}
	p.Do(http.MethodGet, "/v2/catalog", "")
	during := p.Edit("db", sized("eu", 2))
	close(release)
	answered.Wait()
	if during.Status == http.StatusBadRequest {
		t.Errorf("a passing shortage earned %s", during)
	}
	rig.Eventually(t, "the catalog is read", func() bool { return p.Edit("db", sized("eu", 2)).Succeeded() })
}

func TestAnUpdateWithTooManyParametersIsForwardedUnread(t *testing.T) {
	t.Parallel()
	const limit = 1024
	for count, status := range map[int]int{limit: http.StatusOK, limit + 1: http.StatusBadRequest} {
		_, p := startGeneric(t, twoPlans(`{"properties":{"region":{"prohibitUpdate":true}}}`, ""), rejectsRegion)
		p.Provision("db", sized("eu", 1))
		parameters := sim.Object{"region": "eu"}
		for len(parameters) < count {
			parameters[fmt.Sprint("key", len(parameters))] = 1
		}
		want(t, p.Edit("db", parameters), status)
	}
}

func TestACatalogPastTheLimitIsRelayedUnread(t *testing.T) {
	t.Parallel()
	const limit = 8 << 20
	for size, status := range map[int]int{limit: http.StatusOK, limit + 1: http.StatusBadRequest} {
		catalog := twoPlans(createSchema, closedUpdateSchema)
		catalog = append(catalog, bytes.Repeat([]byte(" "), size-len(catalog))...)
		_, p := startGeneric(t, catalog, rejectsRegion)
		p.Provision("db", sized("eu", 1))
		if a := p.Do(http.MethodGet, "/v2/catalog", ""); a.Body != string(catalog) {
			t.Errorf("got %d of %d bytes", len(a.Body), size)
		}
		want(t, p.Edit("db", sized("eu", 2)), status)
	}
}

// Headers have less time than the whole request, so a slow body outlasts a slow header that began later.
func TestASlowHeaderIsCutOffBeforeASlowBody(t *testing.T) {
	t.Parallel()
	_, p := startPlain(t)
	dial := func(start string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
		rig.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		rig.Must(t, conn.SetDeadline(time.Now().Add(90*time.Second))) // It only ends a test that would hang.
		_, err = io.WriteString(conn, "PUT "+bindingPath+" HTTP/1.1\r\nHost: x\r\n"+start)
		rig.Must(t, err)
		return conn
	}
	slowBody := dial("Connection: close\r\nContent-Length: 2\r\n\r\n{")
	time.Sleep(time.Second)
	slowHeader := dial("")

	_, err := io.ReadAll(slowHeader)
	rig.Must(t, err)
	_, err = io.WriteString(slowBody, "}")
	rig.Must(t, err)
	answer, err := io.ReadAll(slowBody)
	rig.Must(t, err)
	rig.Contains(t, string(answer), "401 Unauthorized") // The broker's answer.
}
