package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"osb-proxy/internal/server"
	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// startReplica runs a proxy that reaches PostgreSQL through a network of its own.
func startReplica(t *testing.T, configPath string, database store.Options) (*proxy, *rig.Relay) {
	t.Helper()
	network := rig.NewRelay(t, database.PostgresURL)
	database.PostgresURL = network.URL
	p := run(t, server.Options{ConfigPath: configPath, Store: database})
	p.Offering = genericOffering
	return p, network
}

func TestChangesThatWaitedAtTwoReplicasLeaveNoWrongRecord(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	config := brokerFile(t, host(t, broker), "")
	database := postgresOptions(t, rig.StartPostgres(t))
	one, networkOfOne := startReplica(t, config, database)
	two, networkOfTwo := startReplica(t, config, database)

	networkOfOne.Cut()
	networkOfTwo.Cut()
	want(t, one.Provision("db", sized("old", 1)), http.StatusCreated)
	want(t, two.Delete("db"), http.StatusOK)
	want(t, two.Provision("db", sized("new", 1)), http.StatusCreated)
	want(t, resize(one.Platform), http.StatusOK)

	// The replica with the first and the last change writes last.
	networkOfTwo.Restore()
	two.wantMetric(0, "osb_proxy_store_repairs_pending")
	networkOfOne.Restore()
	one.wantMetric(0, "osb_proxy_store_repairs_pending")
	wantFailure(t, one.Edit("db", sized("old", 3)))
}

func TestChangesTooManyToKeepDoNotLeaveAnotherReplicasRecordStanding(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	config := brokerFile(t, host(t, broker), "")
	database := postgresOptions(t, rig.StartPostgres(t))
	cutOff, network := startReplica(t, config, database)
	connected, _ := startReplica(t, config, database)

	// Each instance gets one more update than the last, so that some end right at the bound.
	const instances = 20
	network.Cut()
	for i := range instances {
		id := fmt.Sprint("db", i)
		connected.Provision(id, sized("old", 1))
		want(t, cutOff.Edit(id, sim.Object{"size": 2}), http.StatusOK)
		want(t, connected.Edit(id, sim.Object{"size": 3}), http.StatusOK)
		want(t, cutOff.Delete(id), http.StatusOK)
		want(t, cutOff.Provision(id, sized("new", 1)), http.StatusCreated)
		for size := range i {
			want(t, cutOff.Edit(id, sim.Object{"size": size}), http.StatusOK)
		}
	}
	network.Restore()
	cutOff.wantMetric(0, "osb_proxy_store_repairs_pending")
	for i := range instances {
		wantFailure(t, connected.Edit(fmt.Sprint("db", i), sized("old", 4)))
	}
}

func TestAKillDuringAnOutageLeavesNoWrongRecord(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	database := postgresOptions(t, rig.StartPostgres(t))
	network := rig.NewRelay(t, database.PostgresURL)
	flags := []string{"--broker-url", host(t, broker), "--postgres-url", network.URL, "--key-file", database.KeyFile}
	p := spawn(t, t.TempDir(), flags...)
	p.Offering = genericOffering
	p.Provision("replaced", sized("old", 1))
	p.Provision("resized", sized("eu", 1))

	network.Cut()
	want(t, p.Delete("replaced"), http.StatusOK)
	want(t, p.Provision("replaced", sized("new", 1)), http.StatusCreated)
	want(t, p.Edit("resized", sim.Object{"size": 2}), http.StatusOK)
	p.kill()
	network.Restore()

	p = spawn(t, p.dataDir, flags...)
	p.Offering = genericOffering
	wantFailure(t, p.Edit("replaced", sized("old", 3)))
	want(t, p.Edit("resized", sized("eu", 3)), http.StatusOK)
}

// The record would show the one value to be unchanged, and the other to be changed.
func TestAStoreOutageMakesNoValueUnverified(t *testing.T) {
	t.Parallel()
	database := rig.StartPostgres(t)
	for policy, region := range map[string]string{"refuse": "eu", "strip": "us"} {
		t.Run(policy, func(t *testing.T) {
			broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
			config := brokerFile(t, host(t, broker), "parameters: {on_unverified: "+policy+"}")
			p, network := startReplica(t, config, postgresOptions(t, database))
			p.Provision("db", sized("eu", 1))
			network.Cut()
			defer network.Restore()
			want(t, p.Edit("db", sized(region, 2)), http.StatusServiceUnavailable)
		})
	}
}

func TestADeletionThatWaitedForTheStoreDoesNotEraseANewerRecord(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p, network := startReplica(t, brokerFile(t, host(t, broker), ""), postgresOptions(t, rig.StartPostgres(t)))

	// The store comes back at various points of the second provision.
	for i, delay := range []time.Duration{0, 700 * time.Millisecond, 1600 * time.Millisecond} {
		id := fmt.Sprint("db", i)
		p.Provision(id, sized("old", 1))
		resume := network.Pause()
		t.Cleanup(resume)
		want(t, p.Delete(id), http.StatusOK)
		broker.SetFault(inTurn(http.MethodPut, sim.Fault{Then: func() { time.AfterFunc(delay, resume) }}))
		want(t, p.Provision(id, sized("new", 1)), http.StatusCreated)
		p.wantMetric(0, "osb_proxy_store_repairs_pending")

		want(t, p.Edit(id, sized("old", 2)), http.StatusBadRequest, refused)
		want(t, p.Edit(id, sized("new", 2)), http.StatusOK)
	}
}

func TestWhatCannotWaitForTheStoreBecomesUnknown(t *testing.T) {
	t.Parallel()
	const flood = 2000 // More changes than are kept in full.
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	url := host(t, broker)
	p := spawnGeneric(t, t.TempDir(), url)
	p.Provision("db", sized("old", 1))

	p.limitFiles(1)
	parallel(flood, 16, func(i int) { p.Provision(fmt.Sprint(i), sized("eu", 1)) })
	want(t, p.Delete("db"), http.StatusOK)
	p.Plan = p.OtherPlan
	want(t, p.Provision("db", sized("new", 1)), http.StatusCreated)
	wantFailure(t, p.Edit("db", sized("old", 2)))

	p.limitFiles(unix.RLIM_INFINITY)
	p.wantMetric(0, "osb_proxy_store_repairs_pending")
	p.drain()
	p = spawnGeneric(t, p.dataDir, url)
	wantFailure(t, p.Update("db", sized("old", 2)))
	want(t, p.Update("db", sim.Object{"size": 3}), http.StatusOK)
	equal(t, "plan", broker.Instance("db").Plan, p.OtherPlan)
}
