package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestReplicasThroughADatabaseOutage(t *testing.T) {
	t.Parallel()
	database := rig.StartPostgres(t)
	o := server.Options{BrokerURL: host(t, sim.NewOSBA(sim.AzureCatalog)), Store: postgresOptions(t, database)}
	one := run(t, o)
	two := run(t, o)
	one.Provision("db", rig.Parameters())
	want(t, two.Update("db", moved), http.StatusBadRequest, refused)
	equal(t, "plan source", two.decision(1)["plan_source"], any("record"))

	database.Stop()
	want(t, one.Poll("db", "provisioning"), http.StatusOK)
	want(t, one.Do(http.MethodPut, bindingPath, "{}"), http.StatusCreated)
	want(t, one.Provision("new", rig.Parameters()), http.StatusAccepted)
	want(t, two.Update("db", secured), http.StatusAccepted) // The broker can be asked in its place.
	want(t, two.Await("db", two.Send("db", rig.Body{Plan: two.Plan, Previous: &rig.Previous{Plan: two.Plan}, Parameters: sim.Object{"storage": 20}})), http.StatusAccepted)
	want(t, rig.Platform{URL: two.statusURL}.Do(http.MethodGet, "/readyz", ""), http.StatusOK)

	rig.Must(t, database.Start())
	two.wantMetric(0, "osb_proxy_store_repairs_pending")
	one.wantMetric(0, "osb_proxy_store_repairs_pending")
	equal(t, "the plan of an instance made meanwhile", two.recordedPlan("new"), two.Plan)
}

func TestRecordsMoveFromTheEmbeddedStoreToPostgres(t *testing.T) {
	t.Parallel()
	url := host(t, unretrievable())
	old := spawn(t, t.TempDir(), "--broker-url", url)
	old.Offering = sim.Cloud
	old.Provision("db", rig.Parameters())
	old.Update("db", secured)
	old.decision(1)
	o := postgresOptions(t, rig.StartPostgres(t))
	// Looking at a new database with some other key must not bind it to that key.
	look := []string{"--postgres-url", o.PostgresURL, "--key-file", o.KeyFile}
	rig.Contains(t, old.command(append([]string{"adopt", "--dry-run", rig.Write(t, t.TempDir(), "none.json", `{"items":[]}`)}, look...)...), "Would adopt 0")
	output, _ := exec.Command(binary(t), append([]string{"instances", "list"}, look...)...).CombinedOutput()
	rig.Contains(t, string(output), "there is no store")
	o.KeyFile = filepath.Join(old.dataDir, store.KeyFileName)
	flags := []string{"--postgres-url-file", rig.Write(t, t.TempDir(), "url", o.PostgresURL+"\n"), "--key-file", o.KeyFile}
	backup := filepath.Join(t.TempDir(), "backup.jsonl")
	old.command("instances", "export", backup)
	rig.Contains(t, old.command(append([]string{"instances", "import", backup}, flags...)...), "Imported 1 record")

	p := run(t, server.Options{BrokerURL: url, Store: o})
	p.Offering = sim.Cloud
	equal(t, "export", p.command("instances", "export"), old.command("instances", "export"))
	want(t, p.Update("db", secured), http.StatusAccepted)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
}
