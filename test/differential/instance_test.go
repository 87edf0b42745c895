package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// platformKind is what a platform sends in an update.
type platformKind string

const (
	wholeSet                platformKind = "the whole set"
	wholeSetWithoutPrevious platformKind = "the whole set, without previous_values"
	typedOnly               platformKind = "only what was typed"
)

var allKeys = []string{"region", "tier", "zone", "size", "tags", "network", "disks"}

// instance is one instance, with the user who edits it and the platform that sends the edits.
type instance struct {
	dice
	id              string
	kind            brokerKind
	broker          *sim.Broker
	platform        platformKind
	proxied, direct rig.Platform
	story           strings.Builder

	// plan and spec are what the platform holds after the last update that succeeded.
	plan string
	spec sim.Object
	// recorded holds the values that the proxy has seen the broker accept.
	recorded sim.Object
	// leftOut holds the values that were recorded until an update on the current plan left them out.
	leftOut sim.Object
	// unseen lists the keys whose values have changed around the proxy.
	unseen []string
}

func (i *instance) tell(format string, args ...any) { fmt.Fprintf(&i.story, format+"\n", args...) }

func (i *instance) drawValue(key string) any {
	switch key {
	case "region":
		return pick(i.dice, "eu", "us", "asia")
	case "tier":
		return pick(i.dice, publishedTier, "gold")
	case "zone":
		return pick(i.dice, "a", "b")
	case "size":
		return pick(i.dice, 1, 2, 3, 4, 5, 6, 7, unluckySize)
	case "tags":
		return sim.Object{pick(i.dice, "team", "region"): pick(i.dice, "x", "y")}
	case "network":
		return sim.Object{"cidr": pick(i.dice, "10/8", "10/8", "10/8", "172.16/12"), "public": i.oneIn(2)}
	}
	var disks []any
	for _, name := range pick(i.dice, []string{"data"}, []string{"logs"}, []string{"data", "logs"}, []string{"logs", "data"}) {
		disks = append(disks, sim.Object{"name": name, "type": pick(i.dice, "ssd", "ssd", "hdd"), "gb": pick(i.dice, 10.0, 10, 20)})
	}
	return disks
}

// provision creates the instance through the proxy or, for one that is older, without it.
func (i *instance) provision(t *testing.T) {
	t.Helper()
	i.plan = pick(i.dice, offering.Plan, offering.OtherPlan)
	i.spec = sim.Object{"size": 1.0}
	for _, key := range allKeys {
		if key != "size" && !i.oneIn(3) {
			i.spec[key] = i.drawValue(key)
		}
	}
	platform := i.direct
	older := i.oneIn(3)
	if !older {
		platform = i.proxied
		i.recorded = clone(i.spec)
	}
	platform.Plan = i.plan
	i.tell("  provision on %s (around the proxy: %t): %s", i.plan, older, gen.Text(i.spec))
	if a := platform.Provision(i.id, i.spec); !a.Succeeded() {
		t.Fatalf("%s%s", &i.story, a)
	}
}

// drawEdit returns the request for a user's edit, and the plan and spec that the user wants.
func (i *instance) drawEdit() (body rig.Body, plan string, spec sim.Object) {
	plan = i.plan
	if i.oneIn(5) {
		plan = pick(i.dice, offering.Plan, offering.OtherPlan)
	}
	spec = clone(i.spec)
	typed := sim.Object{}
	for range 1 + i.IntN(2) {
		key := pick(i.dice, "size", "size", "size", "tags", pick(i.dice, allKeys...), pick(i.dice, allKeys...))
		if i.platform != typedOnly && i.oneIn(8) {
			delete(spec, key)
			continue
		}
		spec[key] = i.drawValue(key)
		typed[key] = spec[key]
	}

	body = rig.Body{Service: offering.Service, Parameters: spec, Previous: &rig.Previous{Plan: i.plan}}
	if plan != i.plan {
		body.Plan = plan
	}
	switch i.platform {
	case wholeSetWithoutPrevious:
		body.Previous = nil
	case typedOnly:
		retyped := pick(i.dice, allKeys...)
		if spec[retyped] != nil {
			typed[retyped] = spec[retyped]
		}
		body.Plan = plan
		body.Parameters = typed
	}
	if len(body.Parameters) == 0 {
		body.Parameters = nil // Platforms leave an empty set out.
	}
	return body, plan, spec
}

func (i *instance) send(platform rig.Platform, body rig.Body) rig.Answer {
	return platform.Await(i.id, platform.Send(i.id, body))
}

// editAroundProxy makes an edit while the platform points straight at the broker.
func (i *instance) editAroundProxy() {
	body, plan, spec := i.drawEdit()
	before := i.broker.Instance(i.id)
	a := i.send(i.direct, body)
	i.tell("  around the proxy %s -> %s", body, a)
	if !a.Succeeded() {
		return
	}
	i.leftOut = nil
	i.plan = plan
	i.spec = spec
	after := i.broker.Instance(i.id)
	for _, key := range allKeys {
		if !reflect.DeepEqual(before.Parameters[key], after.Parameters[key]) {
			i.unseen = append(i.unseen, key)
		}
	}
}

func (i *instance) editThroughProxy() edit {
	body, plan, spec := i.drawEdit()
	before := i.broker.Instance(i.id)
	e := edit{
		kind:      i.kind,
		update:    sim.Update{Plan: before.Plan, TargetPlan: plan, Stored: before.Parameters, Sent: body.Parameters},
		namesPlan: body.Previous != nil,
		recorded:  i.recorded,
		leftOut:   i.leftOut,
		unseen:    slices.Clone(i.unseen),
	}
	i.broker.Take()
	e.answer = i.send(i.proxied, body)
	e.after = i.broker.Instance(i.id)
	i.tell("  update %s -> %s", body, e.answer)
	for _, request := range i.broker.Take(http.MethodPatch) {
		var received rig.Body
		_ = json.Unmarshal([]byte(request.Body), &received) // Anything else has no parameters, which is judged.
		e.received = append(e.received, received.Parameters)
		i.tell("    the broker got %s", request.Body)
	}
	i.tell("    and is on %s with %s", e.after.Plan, gen.Text(e.after.Parameters))
	if e.answer.Succeeded() {
		earlier := i.recorded
		i.record(body.Parameters)
		i.noteLeftOut(earlier, body, plan)
		i.plan = plan
		i.spec = spec
	}
	return e
}

// noteLeftOut follows only updates that show the proxy that the plan stays.
func (i *instance) noteLeftOut(recorded sim.Object, body rig.Body, plan string) {
	if plan != i.plan || body.Previous == nil || len(i.unseen) > 0 {
		i.leftOut = nil
		return
	}
	i.leftOut = sim.Merge(i.leftOut, recorded)
	maps.DeleteFunc(i.leftOut, func(key string, _ any) bool { return body.Parameters[key] != nil })
}

// record notes what an accepted update proves. A value that it leaves out may have been reset, unless
// the schemas keep that value out of every update.
func (i *instance) record(accepted sim.Object) {
	if accepted == nil {
		return
	}
	earlier := i.recorded
	i.recorded = clone(accepted)
	if !i.kind.publishesFixedKeys() {
		// A value that goes through an update counts as updatable, and its changes are not followed.
		maps.DeleteFunc(i.recorded, func(key string, value any) bool { return !reflect.DeepEqual(earlier[key], value) })
	}
	for _, key := range fixedKeys(offering.OtherPlan) {
		if i.kind.forbidsInSchema() && accepted[key] == nil && earlier[key] != nil {
			i.recorded[key] = earlier[key]
		}
	}
}
