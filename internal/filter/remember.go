package filter

import (
	"cmp"
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// smallValue is the size up to which an updatable value keeps its fingerprint for as long as it does
// not change. A later catalog or rule may make it provision-only, and comparing it costs little.
const smallValue = 1024

// remember works out the update's effect on the record. Most updates have none, and so need no write.
func (d *decider) remember() {
	if d.Observe {
		d.forwardAll()
	}
	var changed []record.Value
	for i, parameter := range d.Request.Parameters {
		r := d.rulings[i]
		old := d.Known.Parameters.Find(parameter.Name)
		var next *record.Value
		if r.stripped {
			next = d.afterStrip(parameter, old, r.change)
		} else {
			next = d.afterForward(parameter, old, r)
		}
		if next != nil && (old == nil || !next.Equal(*old)) {
			changed = append(changed, *next)
		}
		if r.outright && !r.stripped {
			d.result.Outright = append(d.result.Outright, parameter.Name)
		}
	}
	changed = append(changed, d.leftOut()...)
	d.result.Effect = record.Change{Plan: cmp.Or(d.Request.PlanID, d.result.Plan), Parameters: record.Set{}.With(changed...)}
	if d.RecordUnread && d.Request.HasParameters() {
		d.result.Effect.LeavesOut = true
		d.result.Effect.Except = d.safeNames()
	}
}

// leftOut returns the recorded values that the update could reset by leaving them out, as unknown.
// Some brokers replace the parameters, and another plan or a rejection may later need proof of such a value.
func (d *decider) leftOut() []record.Value {
	var unknown []record.Value
	for _, old := range d.Known.Parameters.Values {
		if old.HasFingerprint() && d.mayReset(old.Name) {
			unknown = append(unknown, old.AfterLeftOut())
		}
	}
	return unknown
}

// mayReset reports whether the update leaves out a parameter that some plan involved lets it set.
func (d *decider) mayReset(name string) bool {
	isSent := slices.ContainsFunc(d.Request.Parameters, func(v osb.Value) bool { return v.Name == name })
	if isSent || !d.Request.HasParameters() {
		return false
	}
	here := d.involvedPlans(nil).child(&d.walk, name, -1, nil)
	return here.restriction(true).updatableSomewhere
}

// safeNames lists the parameters that the update cannot reset, for when it is not known which the record has.
func (d *decider) safeNames() []string {
	names := d.Request.ParameterNames()
	for _, root := range d.involvedPlans(nil) {
		names = append(names, slices.DeleteFunc(root.names(), d.mayReset)...)
	}
	return names
}

// afterStrip returns the record of a top-level parameter that the broker does not get, or nil to leave it.
func (d *decider) afterStrip(v osb.Value, old *record.Value, change Change) *record.Value {
	switch {
	case change == Unverified:
		return new(d.Fingerprinter.Leaf(v.Name, v.Raw, record.Assumed))
	case change == Changed && !old.HasFingerprint():
		return &record.Value{Name: v.Name, Certainty: record.Unknown, Disputed: true} // The platform will echo the dropped change.
	}
	return nil
}

// afterForward returns the record of a top-level parameter that the broker gets, or nil to leave it.
func (d *decider) afterForward(v osb.Value, old *record.Value, r ruling) *record.Value {
	compared := r.change != ""
	if r.change == Unchanged || (!compared && old != nil && old.Certainty == record.Untracked) {
		return nil
	}
	subject := d.subject(d.result.Plan)
	watched, nested := watch(&d.walk, d.Policy, subject, v.Name)
	// Without an update schema, a rejection may name any parameter.
	worthComparing := watched || len(v.Raw) <= smallValue || !subject.plan.JudgesUpdates()
	if !compared && worthComparing && d.isProven(v, old) {
		return nil
	}
	if r.typo || (!watched && len(r.dropped) == 0) || !d.isReadable(v) {
		return &record.Value{Name: v.Name, Certainty: record.Untracked}
	}
	snapshot := record.Snapshot{Fingerprinter: d.Fingerprinter, Complete: true, Budget: func(string) int { return budget(nested) }}
	next := snapshot.Of([]osb.Value{v}).Values[0]
	if old != nil || !d.Known.Parameters.Complete {
		next.Inside = withLeftOut(next.Inside, old)
	}
	for _, dropped := range r.dropped {
		next = undo(next, dropped.labels, dropped.earlier)
	}
	return &next
}

func (d *decider) isProven(v osb.Value, old *record.Value) bool {
	return old != nil && !old.IsAssumed() && d.Fingerprinter.Matches(old, v.Raw)
}

// withLeftOut accounts for the members that an update left out of an object: the broker may have
// kept them or erased them. old may be nil.
func withLeftOut(sent record.Set, old *record.Value) record.Set {
	if old == nil {
		old = &record.Value{}
	}
	values := slices.Clone(sent.Values)
	for i := range values {
		inner := old.Inside.Find(values[i].Name)
		if inner != nil || !old.Inside.Complete {
			values[i].Inside = withLeftOut(values[i].Inside, inner)
		}
	}
	for _, left := range old.Inside.Values {
		if sent.Find(left.Name) == nil && !record.IsItem(left.Name) { // An array's items are gone once it shrinks.
			values = append(values, record.Value{Name: left.Name, Certainty: record.Unknown})
		}
	}
	return record.Set{Complete: sent.Complete && old.Inside.Complete}.With(values...)
}

// undo puts back the earlier record of a member whose change never reached the broker. The values
// around it are then not what was sent either.
func undo(v record.Value, labels []string, earlier *record.Value) record.Value {
	around := record.Value{Name: v.Name, Certainty: record.Unknown, Disputed: true, Inside: v.Inside}
	child := v.Inside.Find(labels[0])
	switch {
	case child == nil:
	case len(labels) > 1:
		around.Inside = v.Inside.With(undo(*child, labels[1:], earlier))
	case earlier != nil:
		around.Inside = v.Inside.With(*earlier)
	default:
		around.Inside.Values = slices.DeleteFunc(slices.Clone(v.Inside.Values), func(c record.Value) bool { return c.Name == labels[0] })
	}
	return around
}

// watch reports whether a decision under any plan of the service can need a top-level parameter's
// earlier value, and whether it can need those of its members.
func watch(w *schema.Walk, policy *Policy, s subject, name string) (watched, nested bool) {
	for i := range policy.Rules {
		for _, path := range policy.Rules[i].ProvisionOnly {
			if path[0].name == name && policy.Rules[i].matchesService(s) {
				watched = true
				nested = nested || len(path) > 1
			}
		}
	}
	if s.service == nil {
		return watched, nested
	}
	for _, plan := range s.service.Plans {
		p := plan.Root().Member(w, name)
		watched = watched || p.Nested || (p.Class >= schema.Omitted && p.Declared)
		nested = nested || p.Nested
	}
	return watched, nested
}

func budget(nested bool) int {
	if nested {
		return record.Deep
	}
	return record.Shallow
}

// Provisioned returns the state of an instance whose provision request the broker accepts. The
// parameters must pass osb.Check. catalog may be nil; it only saves fingerprinting members that no
// decision needs.
func Provisioned(r *osb.Request, catalog *schema.Catalog, policy *Policy, f record.Fingerprinter) record.State {
	snapshot := record.Snapshot{Fingerprinter: f, Complete: true}
	if service := catalog.Service(r.ServiceID); service != nil {
		var walk schema.Walk
		snapshot.Budget = func(name string) int {
			_, nested := watch(&walk, policy, subject{serviceID: r.ServiceID, service: service}, name)
			return budget(nested)
		}
	}
	return record.State{Plan: r.PlanID, Parameters: snapshot.Of(r.Parameters)}
}
