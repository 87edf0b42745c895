package differential

import (
	"fmt"
	"reflect"
	"slices"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// promise is something that holds for every edit.
type promise string

const (
	neverWorse       promise = "what the schemas allow, and works directly, has the same result"
	successIsTrue    promise = "after a success the broker has the user's values and plan"
	failureIsTrue    promise = "after a failure the instance is as it was"
	provableIsSaved  promise = "an update is rescued if what the broker rejects is proven unchanged"
	strippedForCause promise = "nothing is stripped unless a schema or a known wording names it"
)

type breach struct {
	promise promise
	detail  string
}

// outcome is how an edit ended that broke no promise.
type outcome string

const (
	sameAsDirect     outcome = "accepted both ways"
	rescuedBySchema  outcome = "rescued by a schema and a record"
	rescuedByWording outcome = "rescued by a wording and a record"
	rescuedByFetch   outcome = "rescued by a GET"
	rescuedOtherwise outcome = "rescued beyond the promise"
	refusedBySchema  outcome = "refused for a schema that the broker does not enforce"
	failedBothWays   outcome = "rejected both ways"
)

// edit is an update that went through the proxy, and what came of it.
type edit struct {
	kind brokerKind
	// update is what the broker would have seen without the proxy.
	update sim.Update
	// namesPlan is true if the request has previous_values.
	namesPlan         bool
	recorded, leftOut sim.Object
	unseen            []string

	answer rig.Answer
	// received holds the parameters of each update that reached the broker.
	received []sim.Object
	after    sim.Instance
}

func judge(e edit) (outcome, *breach) {
	for _, check := range []func() *breach{e.checkSuccess, e.checkFailure, e.checkNeverWorse, e.checkCause, e.checkRescue} {
		if b := check(); b != nil {
			return "", b
		}
	}
	_, rejection := e.kind.update(e.update)
	switch {
	case rejection == nil && e.answer.Succeeded():
		return sameAsDirect, nil
	case rejection == nil:
		return refusedBySchema, nil
	case !e.answer.Succeeded():
		return failedBothWays, nil
	case !e.isRescuable():
		return rescuedOtherwise, nil
	case !all(e.kind.offending(e.update), e.isRecorded):
		return rescuedByFetch, nil
	case e.kind.publishesFixedKeys():
		return rescuedBySchema, nil
	}
	return rescuedByWording, nil
}

func (e edit) checkSuccess() *breach {
	if !e.answer.Succeeded() {
		return nil
	}
	if e.after.Plan != e.update.TargetPlan {
		return &breach{successIsTrue, fmt.Sprintf("the plan is %s, not %s", e.after.Plan, e.update.TargetPlan)}
	}
	has := e.kind.effective(e.after.Parameters)
	for _, key := range allKeys {
		wanted := e.update.Sent[key]
		if wanted == nil || reflect.DeepEqual(has[key], wanted) {
			continue
		}
		// A record cannot see a change that went around the proxy, so it may take the way back for no change.
		if !slices.Contains(e.unseen, key) {
			return &breach{successIsTrue, fmt.Sprintf("%s is %s, not %s", key, gen.Text(has[key]), gen.Text(wanted))}
		}
	}
	return nil
}

func (e edit) checkFailure() *breach {
	unchanged := e.after.Plan == e.update.Plan && reflect.DeepEqual(e.after.Parameters, e.update.Stored)
	switch {
	case e.answer.Succeeded():
		return nil
	case e.answer.Status/100 != 4:
		return &breach{failureIsTrue, "nothing is down, yet the answer is " + e.answer.String()}
	case !unchanged:
		return &breach{failureIsTrue, "the instance has changed"}
	}
	return nil
}

func (e edit) checkNeverWorse() *breach {
	direct, rejection := e.kind.update(e.update)
	if rejection != nil || !e.schemasAllow() {
		return nil
	}
	if !e.answer.Succeeded() || !reflect.DeepEqual(e.after.Parameters, direct) {
		return &breach{neverWorse, "directly, it succeeds and leaves " + gen.Text(direct)}
	}
	return nil
}

func (e edit) checkCause() *breach {
	offended := len(e.kind.offending(e.update)) > 0
	if e.kind.publishesFixedKeys() || (offended && e.wordingTells()) {
		return nil
	}
	for _, parameters := range e.received {
		if !reflect.DeepEqual(parameters, e.update.Sent) {
			return &breach{strippedForCause, "the broker got " + gen.Text(parameters)}
		}
	}
	return nil
}

func (e edit) checkRescue() *breach {
	if e.isRescuable() && !e.answer.Succeeded() {
		return &breach{provableIsSaved, fmt.Sprintf("it succeeds without %v", e.kind.offending(e.update))}
	}
	return nil
}

// schemasAllow reports whether the schemas of a plan that the update involves admit it.
func (e edit) schemasAllow() bool {
	if !e.kind.forbidsInSchema() {
		return true
	}
	byOldPlan := e.kind
	byOldPlan.checksTarget = false
	byNewPlan := e.kind
	byNewPlan.checksTarget = true
	return len(byOldPlan.fixedPaths(e.update)) == 0 || len(byNewPlan.fixedPaths(e.update)) == 0
}

func (e edit) wordingTells() bool { return e.kind.wording != silent && e.kind.wording != misleading }

// isRescuable reports whether the broker rejects the update only for values that the proxy can tell
// to be provision-only, and can prove unchanged.
func (e edit) isRescuable() bool {
	offending := e.kind.offending(e.update)
	return len(offending) > 0 && e.update.Sent["size"] != unluckySize && all(offending, e.isKnownFixed) && all(offending, e.isProven)
}

func (e edit) isKnownFixed(p path) bool {
	knowsPlan := e.namesPlan || e.kind.fetch != noFetch
	dependsOnPlan := p.key == "zone"
	return e.wordingTells() || (e.kind.publishesFixedKeys() && (knowsPlan || !dependsOnPlan))
}

func (e edit) isProven(p path) bool {
	if slices.Contains(e.unseen, p.key) || !p.same(e.update.Sent, e.update.Stored) {
		return false
	}
	if e.provesLeftOut(p) {
		return true
	}
	// A record outranks a GET.
	if e.recorded[p.key] != nil {
		return e.isRecorded(p)
	}
	return e.provenBy(p, e.kind.show(e.update.Stored))
}

// provesLeftOut holds for a value that the broker calls unknown, and so cannot have reset on this plan.
func (e edit) provesLeftOut(p path) bool {
	isNamed := e.wordingTells() && e.kind.rejects != rejectsChange && !e.kind.publishesFixedKeys()
	_, isText := e.update.Sent[p.key].(string)
	return isNamed && isText && e.update.Plan == e.update.TargetPlan && reflect.DeepEqual(e.leftOut[p.key], e.update.Sent[p.key])
}

func (e edit) isRecorded(p path) bool { return e.provenBy(p, e.recorded) }

// provenBy reports whether earlier values prove one unchanged. A position in an array proves
// nothing, so for a member of an item the whole item must be the same, and in the same place.
func (e edit) provenBy(p path, earlier sim.Object) bool {
	if p.key == "disks" {
		disks, _ := earlier[p.key].([]any)
		return p.position < len(disks) && reflect.DeepEqual(disks[p.position], p.holder(e.update.Sent))
	}
	return p.same(e.update.Sent, earlier)
}

func all(paths []path, holds func(path) bool) bool {
	return !slices.ContainsFunc(paths, func(p path) bool { return !holds(p) })
}
