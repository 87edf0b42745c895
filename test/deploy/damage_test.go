package deploy

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// damage overwrites some records of the default broker in a store that is closed.
func damage(t *testing.T, dataDir string, ids ...string) {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dataDir, "records.db"), 0o600, nil)
	rig.Must(t, err)
	for _, id := range ids {
		rig.Must(t, db.Update(func(tx *bolt.Tx) error {
			return tx.Bucket([]byte("records")).Bucket([]byte("default")).Put([]byte(id), []byte("garbage"))
		}))
	}
	rig.Must(t, db.Close())
}

func TestADamagedRecordStopsNothing(t *testing.T) {
	broker, brokerURL := startBroker(t)
	shell := newTerminal(t, build(t))
	proxy := shell.serve("osb-proxy serve --broker-url " + brokerURL)
	for _, id := range []string{"db", "forgotten", "relearned"} {
		rig.Platform{URL: proxy.URL, Offering: sim.Azure}.Provision(id, rig.Parameters())
	}
	proxy.Stop(syscall.SIGTERM)
	damage(t, filepath.Join(shell.dir, "data"), "forgotten", "relearned")

	rig.Contains(t, shell.run("osb-proxy instances export"), "left out the damaged record of default/forgotten", `"instance":"db"`, `{"records":1}`)
	rig.Contains(t, shell.run("osb-proxy instances forget forgotten"), "Forgot 1 ")

	proxy = shell.serve("osb-proxy serve --broker-url " + brokerURL)
	knowsTheInstance(t, proxy.URL, broker)
	answer := rig.Platform{URL: proxy.URL, Offering: sim.Azure}.Update("relearned", rig.Parameters("sslEnforcement", "enabled"))
	if !answer.Succeeded() {
		t.Errorf("the update got %s", answer)
	}
	if list := shell.run("osb-proxy instances list"); strings.Contains(list, "damaged") || strings.Contains(list, "forgotten") {
		t.Errorf("damage is left:\n%s", list)
	}
}
