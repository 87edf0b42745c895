package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestRandomLifecycles(t *testing.T) {
	t.Parallel()
	for seed, broker := range modelBrokers() {
		t.Run(broker.name, func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed, broker)
			m.killsLeft = 1000
			m.run(1)
		})
	}
}

func TestRandomLifecyclesAcrossTwoReplicasAndStoreOutages(t *testing.T) {
	t.Parallel()
	database := rig.StartPostgres(t)
	for seed, broker := range modelBrokers() {
		t.Run(broker.name, func(t *testing.T) {
			t.Parallel()
			options := postgresOptions(t, database)
			m := newModel(t, seed, broker)
			m.killsLeft = 4 // After each, the other replica may wait for the dead one's update.
			m.storeNetwork = rig.NewRelay(t, options.PostgresURL)
			m.flags = append(m.flags, "--postgres-url", m.storeNetwork.URL, "--key-file", options.KeyFile)
			m.run(2)
			if m.tally["outage"] < 3 || m.tally["id reused in an outage"] == 0 {
				t.Errorf("too few outages: %v", m.tally)
			}
		})
	}
}

type modelBroker struct {
	name string
	*sim.Broker
	sim.Offering
	// fixedPlan means that no update names a plan, and the proxy must fill it in from the record.
	fixedPlan bool
}

func modelBrokers() []modelBroker {
	notRetrievable := strings.Replace(string(sim.CloudCatalog), `"instances_retrievable": true`, `"instances_retrievable": false`, 1)
	notUpdateable := strings.Replace(notRetrievable, `"plan_updateable": true`, `"plan_updateable": false`, 1)
	// With no GET and no probes, the record is all there is. This broker needs no plan_id.
	recordOnly := sim.NewGeneric([]byte(notRetrievable), sim.Traits{
		Async:  true,
		Update: sim.RejectKeys(sim.Rejection{Status: http.StatusBadRequest, Description: "no"}, "location", "resourceGroup"),
	})
	return []modelBroker{
		{name: "OSBA", Broker: sim.NewOSBA(sim.AzureCatalog), Offering: sim.Azure},
		{name: "CSB", Broker: sim.NewCSB(sim.CloudCatalog), Offering: sim.Cloud},
		{name: "CSB as shipped", Broker: sim.NewCSB(sim.CloudCatalogAsShipped), Offering: sim.Cloud},
		{name: "fixed plan", Broker: sim.NewCSB([]byte(notUpdateable)), Offering: sim.Cloud, fixedPlan: true},
		{name: "record only", Broker: recordOnly, Offering: sim.Cloud},
	}
}

// mishap is what goes wrong with one request.
type mishap string

const (
	noMishap    mishap = "none"
	turnedDown  mishap = "503"
	lostRequest mishap = "lost request"
	lostReply   mishap = "lost reply"
	runFails    mishap = "run fails"
	neverPolled mishap = "never polled"
	killBefore  mishap = "kill before"
	killAfter   mishap = "kill after"
)

func (m mishap) kills() bool { return m == killBefore || m == killAfter }

// model runs random lifecycles through one or more replicas, and checks the broker after every step.
type model struct {
	t        *testing.T
	random   *rand.Rand
	broker   modelBroker
	flags    []string
	replicas []*proxy
	// storeNetwork is nil with the embedded store.
	storeNetwork *rig.Relay

	killsLeft int
	// outageLeft is how many more requests the store will be down for.
	outageLeft int
	// doubtful is true once the proxy may lack what it needs to rescue the instance's updates.
	doubtful bool
	trails   map[string][]string
	tally    map[string]int
}

func newModel(t *testing.T, seed int, broker modelBroker) *model {
	t.Helper()
	return &model{
		t:      t,
		random: rand.New(rand.NewPCG(uint64(seed), 7)),
		broker: broker,
		flags:  []string{"--broker-url", host(t, broker)},
		trails: map[string][]string{},
		tally:  map[string]int{},
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func (m *model) run(replicas int) {
	for range replicas {
		m.replicas = append(m.replicas, spawn(m.t, m.t.TempDir(), m.flags...))
	}
	for i := range 60 {
		m.lifecycle(fmt.Sprint("db", i/3)) // Each id has three lives in a row.
	}
	if m.tally["applied"] < 20 || m.tally["forbidden change"] < 10 || m.tally[string(lostReply)] < 5 || m.tally["kill"] == 0 {
		m.t.Errorf("too few telling steps: %v", m.tally)
	}
}

var locations = []string{"eastus", "westus"}

func (m *model) lifecycle(id string) {
	m.doubtful = false
	if m.outageLeft > 0 && len(m.trails[id]) > 0 {
		m.tally["id reused in an outage"]++
	}
	location := pick(m, locations...)
	provision := rig.Body{
		Service:    m.broker.Service,
		Plan:       pick(m, m.broker.Plan, m.broker.OtherPlan),
		Parameters: rig.Parameters("location", location),
	}
	provisioned, _ := m.send(id, http.MethodPut, provision.String())
	for step := 1; provisioned && step <= 6; step++ {
		// The other location may be that of an earlier life, which a stale record would take for unchanged.
		m.update(id, rig.Parameters("location", pick(m, location, pick(m, locations...)), "storage", 10+step))
	}
	for m.broker.Instance(id).Service != "" {
		m.send(id, http.MethodDelete, "")
	}
}

func (m *model) update(id string, parameters sim.Object) {
	before := m.broker.Instance(id)
	body := rig.Body{Service: m.broker.Service, Parameters: parameters}
	if !m.broker.fixedPlan && m.oneIn(4) {
		body.Plan = pick(m, m.broker.Plan, m.broker.OtherPlan)
	}
	if m.oneIn(2) {
		body.Previous = &rig.Previous{Plan: before.Plan}
	}
	succeeded, mishap := m.send(id, http.MethodPatch, body.String())
	after := m.broker.Instance(id)

	wantedPlan := cmp.Or(body.Plan, before.Plan)
	if after.Plan != wantedPlan && (succeeded || after.Plan != before.Plan) {
		m.fail(id, "the plan is %s, not %s", after.Plan, wantedPlan)
	}
	switch {
	case succeeded:
		m.tally["applied"]++
		for name, value := range parameters {
			if gen.Text(after.Parameters[name]) != gen.Text(value) {
				m.fail(id, "%s was reported as applied, but is %v", name, after.Parameters[name])
			}
		}
	case parameters["location"] != before.Parameters["location"]:
		m.tally["forbidden change"]++
	case mishap == noMishap && !m.doubtful:
		m.fail(id, "an update with no fault and no forbidden change failed")
	}
	// After a failed run OSBA takes no update, and after a plan change in doubt the plan may be unknown.
	if mishap == runFails || (!succeeded && body.Plan != "") {
		m.doubtful = true
	}
}

// send makes one request under a random mishap, and follows it to its end. It reports whether the
// platform was told that it succeeded.
func (m *model) send(id, method, body string) (succeeded bool, _ mishap) {
	m.advanceOutage(id)
	m.awaitQueuedChanges()
	i := m.random.IntN(len(m.replicas))
	replica := m.replicas[i]
	mishap := m.drawMishap()
	m.broker.SetFault(failing(method, 1, mishap.fault(replica)))
	path := rig.Path(id) + "&service_id=" + m.broker.Service
	a := replica.Do(method, path, body)
	m.broker.SetFault(nil)
	if mishap.kills() {
		replica.kill() // In case the request never got as far as the broker.
		m.replicas[i] = spawn(m.t, replica.dataDir, m.flags...)
	}

	m.broker.Finish(id, mishap != runFails)
	succeeded = a.Succeeded()
	if a.Status == http.StatusAccepted {
		succeeded = false
		if mishap != neverPolled {
			succeeded = pick(m, m.replicas...).Poll(id, a.Field("operation")).Field("state") == "succeeded"
		}
	}
	if a.Field("error") == "StoreUnavailable" && m.tally["outage"] > 0 { // A connection that the outage broke may be found later.
		m.doubtful = true
	}
	m.note(id, "replica %d: %s %s [%s] -> %s", i, method, body, mishap, a)
	m.tally[string(mishap)]++
	return succeeded, mishap
}

func (m *model) drawMishap() mishap {
	if m.oneIn(2) {
		return noMishap
	}
	drawn := pick(m, turnedDown, lostRequest, lostReply, runFails, neverPolled, killBefore, killAfter)
	if !drawn.kills() {
		return drawn
	}
	if m.killsLeft == 0 || m.outageLeft > 0 { // A replica cannot start without its store.
		return noMishap
	}
	m.killsLeft--
	m.tally["kill"]++
	return drawn
}

func (m mishap) fault(replica *proxy) sim.Fault {
	switch m {
	case turnedDown:
		return overloaded
	case lostRequest:
		return sim.Fault{Status: http.StatusBadGateway}
	case lostReply:
		return sim.Fault{Applied: true, Reset: true}
	case killBefore:
		return sim.Fault{Reset: true, Then: replica.kill}
	case killAfter:
		return sim.Fault{Applied: true, Then: replica.kill}
	}
	return sim.Fault{}
}

// advanceOutage now and then takes the store away from all replicas, for some requests.
func (m *model) advanceOutage(id string) {
	switch {
	case m.storeNetwork == nil:
		return
	case m.outageLeft == 1:
		m.storeNetwork.Restore()
		m.note(id, "the store is back")
		m.outageLeft = 0
	case m.outageLeft > 1:
		m.outageLeft--
	case m.oneIn(25):
		m.storeNetwork.Cut()
		m.note(id, "the store goes down")
		m.tally["outage"]++
		m.outageLeft = 2 + m.random.IntN(12)
	default:
		return
	}
	m.doubtful = true
}

// awaitQueuedChanges waits, while the store is up, for the changes that only one replica knows of.
func (m *model) awaitQueuedChanges() {
	if m.tally["outage"] == 0 || m.outageLeft > 0 {
		return
	}
	for _, replica := range m.replicas {
		replica.wantMetric(0, "osb_proxy_store_repairs_pending")
	}
}

func (m *model) note(id, format string, args ...any) {
	m.trails[id] = append(m.trails[id], fmt.Sprintf(format, args...))
}

func (m *model) fail(id, format string, args ...any) {
	m.t.Helper()
	m.t.Fatalf("%s: %s\n%s", id, fmt.Sprintf(format, args...), strings.Join(m.trails[id], "\n"))
}
