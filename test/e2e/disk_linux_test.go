package e2e

import (
	"net/http"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// limitFiles makes every write past size fail, as on a full disk.
func (p *proxy) limitFiles(size uint64) {
	p.t.Helper()
	rig.Must(p.t, unix.Prlimit(p.process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestAFullDiskFailsNothingThatTheBrokerAccepted(t *testing.T) {
	t.Parallel()
	broker := unretrievable()
	p := spawn(t, t.TempDir(), "--broker-url", host(t, broker))
	p.Offering = sim.Cloud
	p.Provision("db", rig.Parameters())
	p.Provision("moving", rig.Parameters())
	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Then: func() { p.limitFiles(1) }}))
	want(t, p.Await("moving", p.Send("moving", rig.Body{Plan: p.OtherPlan})), http.StatusAccepted)

	want(t, p.Provision("new", rig.Parameters()), http.StatusAccepted)
	want(t, p.Update("db", secured), http.StatusAccepted)
	want(t, p.Update("new", moved), http.StatusBadRequest, refused)
	want(t, p.Await("db", p.Send("db", rig.Body{Plan: p.OtherPlan})), http.StatusAccepted)
	if p.metric("osb_proxy_store_faults_total") == 0 || p.metric("osb_proxy_store_repairs_pending") != 3 {
		t.Errorf("the faults do not show: %s", p.log)
	}

	p.limitFiles(unix.RLIM_INFINITY)
	p.wantMetric(0, "osb_proxy_store_repairs_pending")
	p.kill()
	for id, plan := range map[string]string{"db": p.OtherPlan, "new": p.Plan, "moving": p.OtherPlan} {
		equal(t, id, p.recordedPlan(id), plan)
	}
}

func TestAStoreThatCannotBeReadFailsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	for _, pages := range []int{2, 0} { // The first two are bbolt's meta pages.
		p := spawn(t, t.TempDir(), "--broker-url", host(t, unretrievable()))
		p.Offering = sim.Cloud
		p.Provision("db", rig.Parameters())
		rig.Must(t, os.Truncate(p.dataDir+"/records.db", int64(pages*os.Getpagesize()))) // Reading a mapped page past the end faults.
		want(t, p.Send("db", rig.Body{Previous: &rig.Previous{Plan: p.Plan}, Parameters: secured}), http.StatusServiceUnavailable, "StoreUnavailable")
		want(t, p.Await("db", p.Send("db", rig.Body{Previous: &rig.Previous{Plan: p.Plan}, Parameters: sim.Object{"storage": 20}})), http.StatusAccepted)
		want(t, p.Do(http.MethodPut, bindingPath, "{}"), http.StatusCreated)
		want(t, p.Provision("new", rig.Parameters()), http.StatusAccepted)
		equal(t, "exit status", p.drain(), 0)
	}
}
