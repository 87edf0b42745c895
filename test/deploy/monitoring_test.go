package deploy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(rig.Root(), name))
	rig.Must(t, err)
	return string(data)
}

func TestEachAlertFiresStaysQuietAndHasARunbook(t *testing.T) {
	const tests = "test/deploy/testdata/alerts_test.yaml"
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, chart+"/files/alerts.yaml"), -1)
	for _, alert := range alerts {
		rig.Contains(t, read(t, tests), alert[1]+" fires", alert[1]+" is quiet")
		rig.Contains(t, read(t, "docs/runbook.md"), "## "+alert[1]+"\n")
	}
	rig.Contains(t, rig.Run(t, rig.Root(), rig.Program(t, "promtool"), "test", "rules", tests), "SUCCESS")
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	rig.Must(t, json.Unmarshal([]byte(read(t, chart+"/files/dashboard.json")), &dashboard))
	// The fallbacks go, so that a query cannot pass on them.
	variables := strings.NewReplacer("$broker", "default", "$__rate_interval", "5m", "$__range", "5m", " or vector(0)", "")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestEveryDashboardQueryReturnsData(t *testing.T) {
	promtool := rig.Program(t, "promtool")
	broker, brokerURL := startBroker(t)
	dir, address := t.TempDir(), "127.0.0.1:"+rig.FreePort()
	proxy := serve(t, exec.Command(build(t), "serve", "--broker-url", brokerURL, "--data-dir", dir))
	atStart := rig.Platform{URL: proxy.StatusURL}.Do(http.MethodGet, "/metrics", "").Body
	for _, name := range regexp.MustCompile(`osb_proxy_\w+`).FindAllString(read(t, chart+"/files/alerts.yaml")+read(t, chart+"/files/dashboard.json"), -1) {
		rig.Contains(t, atStart, "\n"+name)
	}
	for _, name := range regexp.MustCompile(`# TYPE (osb_\w+)`).FindAllStringSubmatch(atStart, -1) {
		rig.Contains(t, read(t, "docs/monitoring.md"), strings.TrimPrefix(name[1], "osb_proxy_")+"`")
	}
	background(t, "prometheus", "--web.listen-address", address, "--storage.tsdb.path", filepath.Join(dir, "tsdb"), "--config.file",
		rig.Write(t, dir, "prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: osb-proxy, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]",
			strings.TrimPrefix(proxy.StatusURL, "http://"))))

	broker.SetFault(sim.Flaky(rand.New(rand.NewPCG(4, 4)), 0.1))
	platform, round, empty := rig.Platform{URL: proxy.URL, Offering: sim.Azure}, 0, dashboardQueries(t)
	defer func() {
		if len(empty) > 0 || round == 0 {
			t.Errorf("no data for %q", empty)
		}
	}()
	rig.Eventually(t, "every query returns data", func() bool {
		round++
		id := fmt.Sprint("db", round)
		platform.Provision(id, rig.Parameters())
		platform.Update(id, rig.Parameters("sslEnforcement", "enabled"))
		platform.Update(id, rig.Parameters("location", "westus"))
		empty = slices.DeleteFunc(empty, func(query string) bool {
			body := rig.Platform{URL: "http://" + address}.Do(http.MethodGet, "/api/v1/query?query="+url.QueryEscape(query), "").Body
			return strings.Contains(body, `"value":[`) && !strings.Contains(body, "NaN")
		})
		return len(empty) == 0
	})

	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(rig.Platform{URL: proxy.StatusURL}.Do(http.MethodGet, "/metrics", "").Body)
	if output, err := check.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("promtool check metrics: %v: %s", err, output)
	}
}
