package lifecycle

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
)

const (
	ok       = "200 {}"
	silent   = `400 {"description":"no"}`
	telling  = `400 {"description":"unknown key: region"}`
	fetched  = `200 {"plan_id":"p","parameters":{"region":"east"}}`
	whole    = "PATCH region size"
	stripped = "PATCH size"
)

// What may have come before an update.
func recorded(w *world)       { w.provision() }
func storeDown(w *world)      { w.store.Down = true }
func storeUp(w *world)        { w.store.Down = false }
func catalogDown(w *world)    { w.service = "" }
func stranger(w *world)       { w.password = "a guess" }
func inCluster(w *world)      { w.Platform = cluster{parameters: `{"region":"east"}`} }
func clusterDown(w *world)    { w.Platform = cluster{err: errors.New("down")} }
func observing(w *world)      { w.Config.Observe = true }
func stripsUnproven(w *world) { w.Config.Policy.OnUnverified = filter.Strip }

// trusted has the broker accept a write from the caller, and leaves no record.
func trusted(w *world) {
	w.provision()
	w.do(http.MethodDelete, "", "", ok)
}

func changingPlan(w *world) {
	w.do(http.MethodPatch, "", `{"service_id":"s","plan_id":"q","previous_values":{"plan_id":"p"}}`, "202 {}")
}

// onPlan has the broker accept an update.
func onPlan(plan, parameters string) func(*world) {
	return func(w *world) {
		w.do(http.MethodPatch, "", `{"service_id":"s","plan_id":"`+plan+`","parameters":`+parameters+`}`, ok)
	}
}

func updated(parameters, answer string) func(*world) {
	return func(w *world) {
		w.do(http.MethodPatch, "", `{"service_id":"s","previous_values":{"plan_id":"p"},"parameters":`+parameters+`}`, answer)
	}
}

func TestTheUpdateLoop(t *testing.T) {
	type (
		before = []func(*world)
		list   = []string
	)
	for _, c := range []struct {
		name, service string
		before        before
		// The instance is in the east, and has size 1. The update asks for east and 2 unless these say otherwise.
		region       string
		size         int
		script, seen list
		// The answer starts with the first of want, and holds the others.
		want    list
		outcome filter.Outcome
	}{
		{name: "unchanged and outright", service: closed, before: before{recorded},
			script: list{ok}, seen: list{stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "changed and outright", service: closed, before: before{recorded}, region: "west",
			want: list{"400", filter.CodeChanged, "region"}, outcome: filter.Refused},
		{name: "no proof", service: closed, before: before{trusted},
			script: list{silent}, seen: list{whole}, want: list{"400", "Could not be checked", "region"}, outcome: filter.Filled},
		{name: "no proof, with on_unverified: strip", service: closed, before: before{stripsUnproven},
			script: list{ok}, seen: list{stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "an open schema that takes it", service: open, before: before{recorded},
			script: list{ok}, seen: list{whole}, want: list{ok}, outcome: filter.Filled},
		{name: "an open schema that does not", service: open, before: before{recorded},
			script: list{silent, ok}, seen: list{whole, stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "a change that is rejected", service: open, before: before{recorded}, region: "west",
			script: list{silent}, seen: list{whole}, want: list{"400", filter.CodeChanged}, outcome: filter.Filled},
		{name: "the last answer stands", service: open, before: before{recorded},
			script: list{silent, `400 {"description":"too big"}`}, seen: list{whole, stripped}, want: list{"400", "too big"}, outcome: filter.Stripped},

		{name: "a rejection that names the key", service: schemaless, before: before{recorded},
			script: list{telling, ok}, seen: list{whole, stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "one that does not", service: schemaless, before: before{recorded},
			script: list{silent}, seen: list{whole}, want: list{"400", "leave that out"}, outcome: filter.Filled},
		{name: "a busy broker has rejected nothing", service: open, before: before{recorded},
			script: list{`400 {"error":"ConcurrencyError"}`}, seen: list{whole}, want: list{"400"}, outcome: filter.Filled},
		{name: "a filled plan that is taken for a change", service: open, before: before{recorded},
			script: list{`422 {"error":"PlanChangeNotSupported"}`, ok}, seen: list{whole, whole}, want: list{ok}, outcome: filter.Untouched},
		{name: "a plan that a running update leaves is not filled in", service: open, before: before{recorded, changingPlan},
			script: list{ok}, seen: list{whole}, want: list{ok}, outcome: filter.Untouched},
		{name: "a value that an update has left out, and the broker names", service: schemaless, before: before{recorded, updated(`{"size":3}`, ok)},
			script: list{telling, ok}, seen: list{whole, stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "also if that update's reply was lost", service: schemaless, before: before{recorded, updated(`{"size":3}`, "dropped")},
			script: list{telling, ok}, seen: list{whole, stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "but not if it may only be a change that the broker rejects", service: schemaless, before: before{recorded, updated(`{"size":3}`, ok)},
			script: list{`400 {"description":"region is immutable"}`}, seen: list{whole}, want: list{"400", "Could not be checked"}, outcome: filter.Filled},
		{name: "nor if it was left out while the store was down", service: schemaless, before: before{recorded, storeDown, updated(`{"size":3}`, ok), storeUp},
			script: list{`400 {"description":"region is immutable"}`}, seen: list{whole}, want: list{"400", "Could not be checked"}, outcome: filter.Filled},
		{name: "though no outage costs a provision-only value its proof", service: closed, before: before{recorded, storeDown, updated(`{"size":3}`, ok), storeUp},
			script: list{ok}, seen: list{stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "a value that was left out and is changed", service: schemaless, before: before{recorded, updated(`{"size":3}`, ok)}, region: "west",
			script: list{telling}, seen: list{whole}, want: list{"400", filter.CodeChanged}, outcome: filter.Filled},
		{name: "one that was left out on another plan", service: schemaless, before: before{recorded, onPlan("q", `{"size":3}`), onPlan("p", "null")},
			script: list{telling}, seen: list{whole}, want: list{"400", "Could not be checked"}, outcome: filter.Filled},
		{name: "even by empty parameters", service: schemaless, before: before{recorded, updated(`{}`, ok), onPlan("q", "null"), onPlan("p", "null")},
			script: list{telling}, seen: list{whole}, want: list{"400", "Could not be checked"}, outcome: filter.Filled},
		{name: "a GET proves it", service: retrievable + closed,
			script: list{silent, fetched, ok}, seen: list{whole, "GET", stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "a GET never proves a change", service: retrievable + closed, before: before{trusted}, region: "west",
			script: list{silent, fetched}, seen: list{whole, "GET"}, want: list{"400", "Could not be checked"}, outcome: filter.Filled},
		{name: "the cluster proves it", service: closed, before: before{inCluster},
			script: list{ok}, seen: list{stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "the cluster proves a change", service: closed, before: before{inCluster}, region: "west",
			want: list{"400", filter.CodeChanged}, outcome: filter.Refused},
		{name: "a stranger gets no refusal", service: closed, before: before{recorded, stranger}, region: "west",
			script: list{"401 {}"}, seen: list{whole}, want: list{"401 {}"}, outcome: filter.Filled},

		{name: "the store is not needed", service: open, before: before{recorded, storeDown},
			script: list{ok}, seen: list{whole}, want: list{ok}, outcome: filter.Filled},
		{name: "the store is needed", service: closed, before: before{recorded, storeDown},
			script: list{silent}, seen: list{whole}, want: list{"503", "StoreUnavailable"}, outcome: filter.Filled},
		{name: "the store might have shown a change", service: closed, before: before{recorded, storeDown, stripsUnproven}, region: "west",
			want: list{"503", "StoreUnavailable"}, outcome: Undecided},
		{name: "the catalog is needed", before: before{recorded, catalogDown},
			script: list{silent}, seen: list{whole}, want: list{"503", "CatalogUnavailable"}, outcome: filter.Filled},
		{name: "the cluster is needed", service: closed, before: before{clusterDown},
			script: list{silent}, seen: list{whole}, want: list{"503", "ClusterUnavailable"}, outcome: filter.Filled},
		{name: "no answer", service: closed, before: before{recorded},
			script: list{"dropped"}, seen: list{stripped}, want: list{"503", "may have reached"}, outcome: filter.Stripped},

		{name: "a way back from 422", service: closed, before: before{recorded},
			script: list{`422 {"description":"why"}`}, seen: list{stripped}, want: list{"400", "why"}, outcome: filter.Stripped},
		{name: "a way back from a lasting 500", service: closed, before: before{recorded}, size: 10,
			script: list{"500 {}"}, seen: list{stripped}, want: list{"400", "size", "maximum"}, outcome: filter.Stripped},
		{name: "a 500 for a value that a GET proves", service: retrievable + closed,
			script: list{"500 {}", fetched, ok}, seen: list{whole, "GET", stripped}, want: list{ok}, outcome: filter.Stripped},
		{name: "a 500 for everything is not the value's fault", service: retrievable + closed,
			script: list{"500 {}", "500 {}"}, seen: list{whole, "GET"}, want: list{"500"}, outcome: filter.Filled},
		{name: "nor is one while the GET is down", service: retrievable + closed,
			script: list{"500 {}", "502"}, seen: list{whole, "GET"}, want: list{"500"}, outcome: filter.Filled},
		{name: "a way back from a 500 for a value that nothing can prove", service: closed,
			script: list{"500 {}"}, seen: list{whole}, want: list{"400", "region"}, outcome: filter.Filled},
		{name: "any other 500 stands", service: closed, before: before{recorded},
			script: list{"500 {}"}, seen: list{stripped}, want: list{"500"}, outcome: filter.Stripped},

		{name: "observe mode edits nothing", service: closed, before: before{recorded, observing},
			script: list{silent}, seen: list{whole}, want: list{silent}, outcome: filter.Stripped},
		{name: "and asks nothing", service: retrievable + closed, before: before{observing},
			script: list{silent}, seen: list{whole}, want: list{silent}, outcome: Unknown},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.service)
			for _, step := range c.before {
				step(w)
			}
			w.reports = nil
			answer := w.update(cmp.Or(c.region, "east"), cmp.Or(c.size, 2), c.script...)

			if got, want := strings.Join(w.seen, ", "), strings.Join(c.seen, ", "); got != want {
				t.Errorf("the broker saw %q, want %q", got, want)
			}
			for i, part := range c.want {
				if at := strings.Index(answer, part); at < 0 || (i == 0 && at > 0) {
					t.Errorf("the answer lacks %q: %s", part, answer)
				}
			}
			if len(w.reports) != 1 || w.reports[0].Outcome != c.outcome {
				t.Errorf("got %d reports, the first %s; want one that is %s", len(w.reports), w.reports[0].Outcome, c.outcome)
			}
		})
	}
}

// Each row asks to move the instance west, which the open schema lets through. Then it sends east
// again, and the broker rejects that. East is stripped only if the move is known not to have happened.
func TestWhatAnAnswerLeavesOnRecord(t *testing.T) {
	const succeeded, failed = `200 {"state":"succeeded"}`, `200 {"state":"failed"}`
	for _, c := range []struct {
		answer, poll string
		want         filter.Change
	}{
		{answer: ok, want: filter.Changed},
		{answer: silent, want: filter.Unchanged},
		{answer: "409 {}", want: filter.Unchanged},
		{answer: "500 {}", want: filter.Unverified},
		{answer: "307 {}", want: filter.Unverified},
		{answer: "dropped", want: filter.Unverified},
		{answer: "202 {}", want: filter.Unverified},
		{answer: "202 {}", poll: succeeded, want: filter.Changed},
		{answer: "202 {}", poll: failed, want: filter.Unverified},
		{answer: "202 {}", poll: "410 {}", want: filter.Unverified},
	} {
		w := newWorld(t, open)
		w.provision()
		w.update("west", 1, c.answer)
		if c.poll != "" {
			w.do(http.MethodGet, "/last_operation", "", c.poll)
		}
		w.update("east", 1, silent, ok)
		got := w.reports[1].Findings[0].Change
		if got != c.want || (len(w.seen) == 2) != (got == filter.Unchanged) {
			t.Errorf("after %s and poll %q, east is %s and the broker saw %q; want %s", c.answer, c.poll, got, w.seen, c.want)
		}
	}
}

func TestARecordLastsUntilTheInstanceIsGone(t *testing.T) {
	for _, c := range []struct {
		answer, poll string
		gone         bool
	}{
		{answer: ok, gone: true},
		{answer: "410 {}", gone: true},
		{answer: "202 {}", poll: "410 {}", gone: true},
		{answer: "202 {}", poll: `200 {"state":"succeeded"}`, gone: true},
		{answer: "202 {}", poll: `200 {"state":"failed"}`},
		{answer: "202 {}"},
		{answer: "401 {}"},
		{answer: "dropped"},
	} {
		w := newWorld(t, closed)
		w.provision()
		w.do(http.MethodDelete, "", "", c.answer)
		if c.poll != "" {
			w.do(http.MethodGet, "/last_operation", "", c.poll)
		}
		w.update("east", 2, ok)
		if gone := w.seen[0] == whole; gone != c.gone {
			t.Errorf("after %s and poll %q, the broker saw %q", c.answer, c.poll, w.seen)
		}
	}
}

func TestAPassingFaultEarnsNo400(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, schemaless)
		w.Config.RetryWindow = new(time.Minute)
		w.provision()
		rig.Contains(t, w.update("east", 2, "500 {}", telling), "503 ")
		rig.Contains(t, w.update("east", 2, "500 {}", silent), "400 ", "may have reached")
		rig.Contains(t, w.update("east", 2, telling, ok), ok)
	})
}

func TestALostReplyLeavesALargeUnchangedValueProven(t *testing.T) {
	large := strings.Repeat("east", 1000)
	w := newWorld(t, schemaless)
	w.do(http.MethodPut, "", `{"service_id":"s","plan_id":"p","parameters":{"region":"`+large+`"}}`, ok)
	w.update(large, 2, "dropped")
	rig.Contains(t, w.update(large, 2, telling, ok), ok)
}

func TestAnUpdateThatWaitedIsNotSentToANewInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, open)
		w.provision()
		key := store.NewKey(w.Config.Name, "db")
		earlier, err := w.Ledger.Lock(t.Context(), ledger.LockKey{Key: key, Trusted: true}, true)
		rig.Must(t, err)
		time.AfterFunc(time.Second, func() {
			w.Ledger.Supersede(key)
			earlier.Unlock()
		})
		rig.Contains(t, w.update("east", 2), "422 ")
	})
}

func TestAHungCatalogHoldsUpOnlyTheFirstUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, hung)
		start := time.Now()
		for size := range 5 {
			rig.Contains(t, w.update("east", size, ok), ok)
		}
		if time.Since(start) != briefWait {
			t.Errorf("five updates took %v", time.Since(start))
		}
	})
}
