// Package differential makes random edits through the proxy, on random kinds of broker, platform and
// instance, and compares each with what the broker alone would do.
//
//	go test ./test/differential -seeds 5000            more brokers
//	go test ./test/differential -run 'Agree/^seed17$'  one of them
package differential

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
)

var seedCount = flag.Int("seeds", 200, "how many random brokers to try")

const (
	instancesPerBroker = 4
	editsPerInstance   = 6
	// brokersAtOnce is more than there are cores, since each mostly waits for the disk.
	brokersAtOnce = 8
)

func TestEditsAgreeWithTheBrokerAlone(t *testing.T) {
	t.Parallel()
	r := tryBrokers(t, *seedCount, "")
	t.Log(r.outcomes)
	for promise, stories := range r.breaches {
		shortest := slices.MinFunc(stories, func(a, b string) int { return len(a) - len(b) })
		t.Errorf("%d edits broke %q. The shortest story:\n%s", len(stories), promise, shortest)
	}
	for _, kind := range []outcome{sameAsDirect, rescuedBySchema, rescuedByWording, rescuedByFetch, failedBothWays} {
		if r.outcomes[kind] < r.brokers/10 {
			t.Errorf("only %d edits were %s, which proves little", r.outcomes[kind], kind)
		}
	}
}

// The two settings that let the proxy drop a change stand in for a missing guard.
func TestADroppedChangeIsFound(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"on_unverified: strip", "on_changed: strip"} {
		r := tryBrokers(t, 30, "parameters: {"+setting+"}")
		if len(r.breaches[successIsTrue]) == 0 {
			t.Errorf("with %s, no edit broke %q", setting, successIsTrue)
		}
	}
}

// tryBrokers runs a subtest for each seed from 1 to count. config is more of the broker file.
func tryBrokers(t *testing.T, count int, config string) *results {
	t.Helper()
	r := &results{outcomes: map[outcome]int{}, breaches: map[promise][]string{}}
	var group errgroup.Group
	group.SetLimit(brokersAtOnce)
	for seed := 1; seed <= count; seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { tryBroker(t, seed, config, r) })
			return nil
		})
	}
	rig.Must(t, group.Wait())
	return r
}

// tryBroker draws a broker, and edits a few instances of it through a new proxy.
func tryBroker(t *testing.T, seed int, config string, r *results) {
	t.Helper()
	d := dice{rand.New(rand.NewPCG(uint64(seed), 0))}
	kind := drawBroker(d)
	broker := kind.simulate()
	upstream := httptest.NewServer(broker)
	t.Cleanup(upstream.Close)
	proxyURL := startProxy(t, "name: default\nurl: "+upstream.URL+"\n"+config)
	r.addBroker()

	for n := range instancesPerBroker {
		i := &instance{
			dice:     d,
			id:       fmt.Sprint("db", n),
			kind:     kind,
			broker:   broker,
			platform: pick(d, wholeSet, wholeSetWithoutPrevious, typedOnly),
			proxied:  rig.Platform{URL: proxyURL, Offering: offering},
			direct:   rig.Platform{URL: upstream.URL, Offering: offering},
		}
		i.tell("seed %d: %+v; the platform sends %s", seed, kind, i.platform)
		i.provision(t)
		for range editsPerInstance {
			if d.oneIn(8) {
				i.editAroundProxy()
				continue
			}
			outcome, breach := judge(i.editThroughProxy())
			if breach != nil {
				r.addBreach(breach.promise, i.story.String()+breach.detail)
				break // The platform and the broker may no longer agree.
			}
			r.addOutcome(outcome)
		}
	}
}

func startProxy(t *testing.T, brokerFile string) string {
	t.Helper()
	ready := make(chan net.Addr, 1)
	options := server.Options{
		ConfigPath:    rig.Write(t, t.TempDir(), "broker.yaml", brokerFile),
		Listen:        "127.0.0.1:0",
		MetricsListen: "127.0.0.1:0",
		Log:           server.NewLog(io.Discard),
		Ready:         func(osb, _ net.Addr) { ready <- osb },
	}
	options.Store.DataDir = t.TempDir()
	ended := make(chan error, 1)
	go func() { ended <- server.Run(t.Context(), options) }()
	select {
	case address := <-ready:
		t.Cleanup(func() { rig.Must(t, <-ended) })
		return "http://" + address.String()
	case err := <-ended:
		t.Fatal(err)
		return ""
	}
}

// results is safe for concurrent use.
type results struct {
	mu       sync.Mutex
	brokers  int
	outcomes map[outcome]int
	// breaches holds the story of each instance up to its breach.
	breaches map[promise][]string
}

func (r *results) addBroker() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.brokers++
}

func (r *results) addOutcome(o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes[o]++
}

func (r *results) addBreach(p promise, story string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.breaches[p] = append(r.breaches[p], story)
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
