package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// model runs random lifecycles through one or more replicas, and checks the broker after every step.
type model struct {
	t        *testing.T
	random   *rand.Rand
	broker   *sim.Broker
	offering sim.Offering
	replicas []*proxy
	respawn  func(i int) *proxy
	kills    int
	trail    []string
	tally    map[string]int
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) platform() rig.Platform {
	return rig.Platform{URL: pick(m, m.replicas...).URL, Offering: m.offering}
}

// send makes one request under a random fault, and follows it to its end. It reports whether the
// platform was told that it succeeded.
func (m *model) send(id, method, body string) (ok bool, fault string) {
	i := m.random.IntN(len(m.replicas))
	replica := m.replicas[i]
	fault = pick(m, "", "", "", "", "", "503", "lost reply", "lost request", "run fails", "never polled", "kill before", "kill after")
	if strings.HasPrefix(fault, "kill") {
		if m.kills--; m.kills < 0 {
			fault = ""
		}
	}
	inject := failing(method, 1, map[string]sim.Fault{
		"503": {Status: http.StatusServiceUnavailable}, "lost reply": {Applied: true, Reset: true}, "lost request": {Status: http.StatusBadGateway},
		"kill before": {Reset: true, Then: replica.kill}, "kill after": {Applied: true, Then: replica.kill},
	}[fault])
	m.broker.SetFault(inject)
	a := rig.Platform{URL: replica.URL}.Do(method, rig.Path(id)+"&service_id="+m.offering.Service, body)
	m.broker.SetFault(nil)
	if strings.HasPrefix(fault, "kill") {
		replica.kill() // In case the request never got as far as the broker.
		m.replicas[i] = m.respawn(i)
	}
	m.broker.Finish(id, fault != "run fails")
	ok = a.Status/100 == 2
	if a.Status == http.StatusAccepted {
		ok = fault != "never polled" && m.platform().Poll(id, a.Field("operation")).Field("state") == "succeeded"
	}
	m.trail = append(m.trail, fmt.Sprintf("%s %s %s [%s] -> %s", method, id, body, fault, a))
	m.tally[fault]++
	m.tally[a.Field("error")]++
	return ok, fault
}

func (m *model) check(holds bool, format string, args ...any) {
	m.t.Helper()
	if !holds {
		m.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), strings.Join(m.trail, "\n"))
	}
}

func (m *model) lifecycle(id string) {
	m.trail = nil
	plans, location := []string{m.offering.Plan, m.offering.OtherPlan}, pick(m, "eastus", "westus")
	provision := rig.Body{Service: m.offering.Service, Plan: pick(m, plans...), Parameters: rig.Parameters("location", location)}
	provisioned, _ := m.send(id, http.MethodPut, provision.String())
	for step, healthy := 1, true; provisioned && step <= 6; step++ {
		before := m.broker.Instance(id)
		body := rig.Body{Service: m.offering.Service, Parameters: rig.Parameters("location", pick(m, location, location, location, "northeurope"), "storage", 10+step)}
		if m.random.IntN(4) == 0 {
			body.Plan = pick(m, plans...)
		}
		if m.random.IntN(2) == 0 {
			body.Previous = &rig.Previous{Plan: before.Plan}
		}
		ok, fault := m.send(id, http.MethodPatch, body.String())
		after := m.broker.Instance(id)
		m.check(after.Plan == before.Plan || after.Plan == body.Plan, "the plan changed to %s unasked", after.Plan)
		for name, value := range body.Parameters {
			m.check(!ok || gen.Text(after.Parameters[name]) == gen.Text(value), "%s was reported as applied, but is %v", name, after.Parameters[name])
		}
		m.check(ok || fault != "" || !healthy || body.Parameters["location"] != location, "an update with no fault and no forbidden change failed")
		// After these, OSBA takes no update, and elsewhere a changed plan may be unknown.
		healthy = healthy && fault != "run fails" && (ok || body.Plan == "")
		if ok {
			m.tally["applied"]++
		}
	}
	for m.broker.Instance(id).Service != "" {
		m.send(id, http.MethodDelete, "")
	}
}

func runModel(t *testing.T, replicas, kills int, storeArgs func() []string) {
	t.Helper()
	for seed, c := range []struct {
		name     string
		broker   *sim.Broker
		offering sim.Offering
	}{
		{"OSBA", sim.NewOSBA(sim.AzureCatalog), sim.Azure},
		{"CSB", sim.NewCSB(sim.CloudCatalog), sim.Cloud},
		{"record only", unretrievable(), sim.Cloud},
	} {
		args := append(storeArgs(), "--broker-url", host(t, c.broker))
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := &model{t: t, random: rand.New(rand.NewPCG(uint64(seed), 7)), broker: c.broker, offering: c.offering, kills: kills, tally: map[string]int{}}
			m.respawn = func(i int) *proxy { return spawn(t, m.replicas[i].dataDir, args...) }
			for range replicas {
				m.replicas = append(m.replicas, spawn(t, t.TempDir(), args...))
			}
			for i := range 80 {
				m.lifecycle(fmt.Sprint("db", i%60)) // Some ids come back.
			}
			if m.tally["applied"] < 30 || m.tally[refused] < 10 || m.tally["lost reply"] < 5 || m.kills >= kills {
				t.Errorf("too few telling steps: %v", m.tally)
			}
		})
	}
}

func TestRandomLifecycles(t *testing.T) {
	t.Parallel()
	runModel(t, 1, 1000, func() []string { return nil })
}

func TestRandomLifecyclesAcrossTwoReplicas(t *testing.T) {
	t.Parallel()
	server := rig.StartPostgres(t)
	// Few kills, because after each the other replica waits five seconds for the dead one's update.
	runModel(t, 2, 4, func() []string {
		o := postgresOptions(t, server)
		return []string{"--postgres-url", o.PostgresURL, "--key-file", o.KeyFile}
	})
}
