// Command demo shows an update that a strict broker rejects going through the proxy, and a real
// change being refused. It exits non-zero if any step goes otherwise.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-TO-OSB-PROXY")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	dir, err := os.MkdirTemp("", "osb-proxy-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	broker := sim.NewOSBA(sim.AzureCatalog)
	server := httptest.NewServer(broker)
	defer server.Close()
	proxy, err := rig.Serve(exec.Command(binary, "serve", "--broker-url", server.URL, "--data-dir", dir))
	if err != nil {
		return err
	}
	defer proxy.Stop(syscall.SIGTERM)
	fmt.Printf("A simulated strict broker is at %s, and osb-proxy at %s.\n", server.URL, proxy.URL)

	d := demo{broker: broker, log: proxy.Log}
	direct := rig.Platform{URL: server.URL, Offering: sim.Azure}
	proxied := rig.Platform{URL: proxy.URL, Offering: sim.Azure}
	const id = "orders-db"
	secured := rig.Parameters("sslEnforcement", "enabled")

	d.step("Provision in eastus with sslEnforcement disabled.", http.StatusAccepted, "disabled", proxied.Provision(id, rig.Parameters()))
	d.step("Enable sslEnforcement, directly at the broker. The platform resends every parameter.",
		http.StatusBadRequest, "disabled", direct.Update(id, secured))
	d.step("The same update through the proxy.", http.StatusAccepted, "enabled", proxied.Update(id, secured))
	d.decision()
	d.step("Change location to westus, which no update can do.", http.StatusBadRequest, "enabled",
		proxied.Update(id, rig.Parameters("sslEnforcement", "enabled", "location", "westus")))
	d.decision()
	d.step("Put location back.", http.StatusOK, "enabled", proxied.Update(id, secured))
	if d.err == nil {
		fmt.Println("\nEvery step went as it should.")
	}
	return d.err
}

type demo struct {
	broker           *sim.Broker
	log              *rig.Log
	steps, decisions int
	err              error
}

func (d *demo) step(title string, wantStatus int, wantSSL string, got rig.Answer) {
	d.steps++
	stored := d.broker.Instance("orders-db").Parameters
	fmt.Printf("\n%d. %s\n   answer:   %s\n   broker:   location=%v sslEnforcement=%v\n", d.steps, title, got, stored["location"], stored["sslEnforcement"])
	if got.Status != wantStatus || stored["location"] != "eastus" || stored["sslEnforcement"] != wantSSL {
		d.err = errors.Join(d.err, fmt.Errorf("step %d should answer %d and leave eastus and %s", d.steps, wantStatus, wantSSL))
	}
}

func (d *demo) decision() {
	d.decisions++
	if !rig.Await(5*time.Second, func() bool { return len(d.log.Lines("decision")) >= d.decisions }) {
		d.err = errors.Join(d.err, fmt.Errorf("step %d logged no decision", d.steps))
		return
	}
	line := d.log.Lines("decision")[d.decisions-1]
	fmt.Printf("   decision: %v; plan %v, from the %v\n", line["outcome"], line["plan"], line["plan_source"])
	findings, _ := line["parameters"].([]any)
	for _, finding := range findings {
		if f, ok := finding.(sim.Object); ok {
			fmt.Printf("             %v: %v, so %v (%v)\n", f["path"], f["value"], f["action"], f["reason"])
		}
	}
}
