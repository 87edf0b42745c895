package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// abuses are the ways in which one broker, or its callers, can use up a proxy. Each returns once it
// has done its worst; what it holds open stays so until the test ends.
var abuses = map[string]func(*victim){
	"a catalog far past the limit":        (*victim).serveHugeCatalog,
	"a large catalog under many prefixes": (*victim).serveCatalogUnderManyPrefixes,
	"catalogs that stall":                 (*victim).stallCatalogs,
	"thousands of hung polls":             (*victim).hangPolls,
	"hung updates with many parameters":   (*victim).hangWideUpdates,
	"uploads that stall":                  (*victim).stallUploads,
	"operations that nobody polls":        (*victim).pileUpOperations,
}

func TestOneBrokersTroubleNeverReachesAnother(t *testing.T) {
	t.Parallel()
	for name, abuse := range abuses {
		t.Run(name, func(t *testing.T) { abuseOneBroker(t, abuse) })
	}
	t.Run("all at once", func(t *testing.T) { abuseOneBroker(t, slices.Collect(maps.Values(abuses))...) })
}

// abuseOneBroker runs the binary with the chart's memory before two brokers, abuses one, and checks
// meanwhile that every request to the other succeeds.
func abuseOneBroker(t *testing.T, abuses ...func(*victim)) {
	t.Helper()
	v := &victim{t: t}
	healthy := sim.NewGeneric(paddedCatalog(1_200_000), rejectsRegion)
	config := t.TempDir()
	rig.Write(t, config, "victim.yaml", "name: victim\nmount: /victim\nurl: "+host(t, misbehavingBroker(t.Context()))+
		"\nparameters: {rules: [{provision_only: [wide0.x, wide1.x, wide2.x, wide3.x]}]}")
	rig.Write(t, config, "healthy.yaml", "name: healthy\nmount: /healthy\nurl: "+host(t, healthy))

	dir := t.TempDir()
	cmd := exec.Command(binary(t), "serve", "--config", config, "--data-dir", dir)
	cmd.Env = append(os.Environ(), "GOMEMLIMIT=204MiB", "GOMAXPROCS=2")
	p := spawnCommand(t, dir, cmd)
	p.limitMemory(256 << 20)
	v.address = strings.TrimPrefix(p.URL, "http://")
	v.Platform = rig.Platform{URL: p.URL + "/victim", Offering: genericOffering}

	var running sync.WaitGroup
	var left atomic.Int32
	left.Store(int32(len(abuses)))
	for _, abuse := range abuses {
		running.Go(func() {
			defer left.Add(-1)
			abuse(v)
		})
	}
	roundsAfterwards := 10
	for round := 0; roundsAfterwards > 0 && !t.Failed(); round++ {
		// Under a new prefix, the catalog has to be read anew.
		toHealthy := rig.Platform{URL: fmt.Sprint(p.URL, "/healthy/", round), Offering: genericOffering}
		liveOneLife(t, toHealthy, fmt.Sprint("db", round))
		healthy.Take()
		if left.Load() == 0 {
			roundsAfterwards--
		}
	}
	if p.process.Ended() {
		_, last, _ := strings.Cut(p.log.String(), "fatal error")
		t.Errorf("the proxy died%.200s", last)
	}
	p.kill()
	running.Wait()
}

// limitMemory stands in for a container's limit. That counts only pages in use, while the data limit
// also counts what the runtime has mapped at its start and not touched.
func (p *proxy) limitMemory(size uint64) {
	p.t.Helper()
	process, err := procfs.NewProc(p.process.PID())
	rig.Must(p.t, err)
	status, err := process.NewStatus()
	rig.Must(p.t, err)
	const ballast = 16 << 20 // Untouched too, but the heap's own limit counts it.
	limit := size + status.VmData - status.RssAnon - ballast
	rig.Must(p.t, unix.Prlimit(p.process.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
}

// liveOneLife makes each kind of request once. Its update needs the catalog, the record and a large body.
func liveOneLife(t *testing.T, platform rig.Platform, id string) {
	t.Helper()
	large := sim.Merge(manyKeys(300, 1), sim.Object{"region": "eu", "size": strings.Repeat("x", 70_000)})
	for _, a := range []rig.Answer{
		platform.Do(http.MethodGet, "/v2/catalog", ""),
		platform.Provision(id, sized("eu", 1)),
		platform.Edit(id, large),
		platform.Poll(id, ""),
		platform.Do(http.MethodPut, "/v2/service_instances/"+id+"/service_bindings/b", "{}"),
		platform.Delete(id),
	} {
		if !a.Succeeded() {
			t.Errorf("the healthy broker's caller got %.300s", a)
			return
		}
	}
}

// paddedCatalog returns a catalog of about this many bytes, nearly all of it schemas.
func paddedCatalog(size int) []byte {
	wide := gen.Text(sim.Object{"properties": manyKeys(100, sim.Object{"type": "string"})})
	schemas := []string{createSchema, closedUpdateSchema}
	const planOverhead = 150
	for range size / (2*len(wide) + planOverhead) {
		schemas = append(schemas, wide, wide)
	}
	return gen.Catalog(schemas...)
}

func manyKeys(n int, value any) sim.Object {
	object := sim.Object{}
	for i := range n {
		object[fmt.Sprint("key", i)] = value
	}
	return object
}

// victim is a platform that calls the abused broker through the proxy.
type victim struct {
	rig.Platform
	t       *testing.T
	address string
}

// Catalogs just within what the proxy reads, and far past it.
var (
	largeCatalog = sync.OnceValue(func() []byte { return paddedCatalog(15 << 19) })
	hugeCatalog  = sync.OnceValue(func() []byte { return paddedCatalog(60 << 20) })
)

// misbehavingBroker behaves according to the first segment of the path, until ctx ends. It always
// takes a provision.
func misbehavingBroker(ctx context.Context) http.Handler {
	normal := sim.NewGeneric(twoPlans("", ""), sim.Traits{Async: true})
	var edition atomic.Int32
	serveCatalog := func(w io.Writer, catalog []byte) {
		_, _ = fmt.Fprintf(w, `{"edition":%d,`, edition.Add(1)) // No two are the same.
		_, _ = w.Write(catalog[1:])
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		behaviour := strings.Split(r.URL.Path, "/")[1]
		if r.Method == http.MethodPut {
			behaviour = "normal"
		}
		switch behaviour {
		case "huge":
			serveCatalog(w, hugeCatalog())
		case "large":
			serveCatalog(w, largeCatalog())
		case "stalled":
			serveCatalog(w, largeCatalog()[:6<<20])
			<-ctx.Done()
		case "hung":
			_, _ = io.Copy(io.Discard, r.Body)
			<-ctx.Done()
		default:
			normal.ServeHTTP(w, r)
		}
	})
}

// hold sends the start of a request, and leaves the connection open. Any answer is read and dropped.
func (v *victim) hold(method, path, header, body string) {
	conn, err := net.Dial("tcp", v.address)
	if err != nil {
		v.t.Errorf("connecting: %v", err)
		return
	}
	v.t.Cleanup(func() { _ = conn.Close() })
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	// The proxy may stop reading, or turn the request away, before it has all been sent.
	_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second))
	_, _ = fmt.Fprintf(conn, "%s /victim%s HTTP/1.1\r\nHost: proxy\r\nX-Broker-Api-Version: 2.13\r\n%s\r\n", method, path, header)
	_, _ = io.WriteString(conn, body)
}

var authorized = "Authorization: " + rig.Basic(sim.Username+":"+sim.Password) + "\r\n"

func (v *victim) serveHugeCatalog() {
	parallel(3, 3, func(int) { v.Do(http.MethodGet, "/huge/v2/catalog", "") })
}

func (v *victim) serveCatalogUnderManyPrefixes() {
	parallel(16, 4, func(i int) { v.Do(http.MethodGet, fmt.Sprintf("/large/%d/v2/catalog", i), "") })
}

func (v *victim) stallCatalogs() {
	for i := range 50 {
		v.hold(http.MethodGet, fmt.Sprintf("/stalled/%d/v2/catalog", i), authorized, "")
	}
}

// earnTrust makes the proxy count requests under /hung as the platform's, and not as a stranger's.
func (v *victim) earnTrust(id string) { v.Do(http.MethodPut, "/hung"+rig.Path(id), "{}") }

func (v *victim) hangPolls() {
	v.earnTrust("polled")
	for i := 0; i < 3000 && !v.t.Failed(); i++ {
		v.hold(http.MethodGet, "/hung/v2/service_instances/db/last_operation", authorized, "")
	}
}

func (v *victim) hangWideUpdates() {
	v.earnTrust("updated")
	for i, width := range append([]int{65_500}, slices.Repeat([]int{1000}, 200)...) {
		body := rig.Body{Service: v.Service, Plan: v.Plan, Parameters: manyKeys(width, 1)}.String()
		header := fmt.Sprintf("%sContent-Length: %d\r\n", authorized, len(body))
		v.hold(http.MethodPatch, "/hung"+rig.Path(fmt.Sprint("wide", i)), header, body)
	}
}

// stallUploads has no credentials. Some uploads stop early, and some near their end.
func (v *victim) stallUploads() {
	const announced = "Content-Length: 4194304\r\n"
	early := strings.Repeat(" ", 9000)
	late := strings.Repeat(" ", 4_000_000)
	parallel(70, 70, func(int) {
		v.hold(http.MethodPatch, rig.Path("db"), announced, early)
		v.hold(http.MethodPatch, rig.Path("db"), announced, late)
	})
}

// pileUpOperations gives a large record many pending operations, and then has strangers poll it.
func (v *victim) pileUpOperations() {
	parameters := sim.Object{}
	for i := range 4 {
		parameters[fmt.Sprint("wide", i)] = manyKeys(4000, 1)
	}
	v.Provision("piled", parameters)
	for i := range 40 {
		v.Send("piled", rig.Body{Plan: v.Plan, Parameters: sim.Object{fmt.Sprint("added", i): 1}})
	}
	stranger := v.As(rig.Basic("no:body"))
	parallel(64, 64, func(int) { stranger.Poll("piled", "updating") })
}
