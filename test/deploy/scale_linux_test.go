package deploy

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const manyInstances = 10_000

func numbered(n int) instance { return database(fmt.Sprint("db-", n)) }

// seedMany creates instances as kubectl apply leaves them.
func (s *installation) seedMany() {
	s.t.Helper()
	// Without the subresource, one request writes an object and its status.
	s.sh(`kubectl patch crd serviceinstances.servicecatalog.k8s.io --type=json -p '[{"op":"remove","path":"/spec/versions/0/subresources"}]'`)
	api := s.api
	api.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: api.Client.Transport.(*http.Transport).TLSClientConfig, MaxIdleConnsPerHost: 8}}
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range manyInstances {
		creating.Go(func() error {
			object := numbered(n).object()
			object["metadata"].(sim.Object)["annotations"] = sim.Object{"kubectl.kubernetes.io/last-applied-configuration": gen.Text(object)}
			object["status"] = sim.Object{
				"externalProperties": numbered(n).properties(), "reconciledGeneration": 2, "lastConditionState": "Ready",
				"conditions": []sim.Object{{"type": "Ready", "status": "True", "message": "The instance was provisioned successfully"}},
			}
			if a := api.Do(http.MethodPost, shopInstances, gen.Text(object)); !a.Succeeded() {
				return fmt.Errorf("creating an instance: %s", a)
			}
			return nil
		})
	}
	rig.Must(s.t, creating.Wait())
}

func peakMegabytes(t testing.TB, pid int) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Must(t, err)
	kilobytes, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
	rig.Must(t, err)
	return kilobytes / 1024
}

// BenchmarkCluster starts the proxy in a cluster of 10,000 instances, and then times admissions.
// Half of them are denials, which read the store. "Ready" is when every instance is known.
func BenchmarkCluster(b *testing.B) {
	s := install(b)
	s.sh("osb-proxy attach azure -n osb")
	s.pod.Stop(os.Kill)
	s.seedMany()

	s.pod = s.startPod(s.binary, s.volume)
	rig.Eventually(b, "every instance is known", func() bool { return s.pod.metric("cluster_unreadable") == 0 })
	ready := time.Since(s.pod.started)

	var reviews []string
	for n := range 20 {
		before := get[sim.Object](s.cluster, "-n shop serviceinstance "+numbered(n).name)
		edit := numbered(n).with("storage", 20)
		if n%2 == 1 {
			edit = edit.with("location", "west")
		}
		reviews = append(reviews, reviewOf(before, edit))
	}
	webhook := s.webhook()
	var times []time.Duration
	for b.Loop() {
		n := len(times)
		start := time.Now()
		a := webhook.Do(http.MethodPost, "/instances", reviews[n%len(reviews)])
		times = append(times, time.Since(start))
		if !strings.Contains(a.Body, fmt.Sprintf(`"allowed":%v`, n%2 == 0)) {
			b.Fatalf("review %d: %s", n, a)
		}
	}
	slices.Sort(times)
	b.ReportMetric(ready.Seconds(), "s-to-ready")
	b.ReportMetric(peakMegabytes(b, s.pod.PID()), "MB-peak")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "ms-p99")
}
