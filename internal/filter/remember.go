package filter

import (
	"cmp"
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// smallValue is the size up to which an updatable value keeps its print for as long as it does not
// change. A later catalog or rule may make it provision-only, and comparing it costs little.
const smallValue = 1024

// note marks a child that does not reach the broker as it was sent, or that holds one.
type note struct {
	label   string
	value   osb.Value
	earlier *record.Value
	outcome
}

// remember works out the state after the update. Most updates leave it as it is, and so need no write.
func (d *decider) remember() {
	if d.Observe {
		d.forwardAll()
	}
	var changed []record.Value
	d.Forwarded = make([]string, 0, len(d.members))
	for i, parameter := range d.Request.Parameters {
		old := d.Known.Parameters.Find(parameter.Name)
		if !d.members[i].stripped {
			d.Forwarded = append(d.Forwarded, parameter.Name)
		}
		if next := d.next(parameter, old, d.members[i]); next != nil && (old == nil || !next.Equal(*old)) {
			changed = append(changed, *next)
		}
	}
	d.After = record.State{Plan: cmp.Or(d.Request.PlanID, d.Plan), Parameters: d.Known.Parameters.With(changed...)}
}

// next returns the record of a top-level parameter after the update, or nil to leave it.
func (d *decider) next(v osb.Value, old *record.Value, out outcome) *record.Value {
	if out.stripped {
		return d.afterStrip(v.Name, v, old, out)
	}
	same := out.change == Unchanged
	if out.change == "" && len(v.Raw) <= smallValue {
		same = d.Fingerprinter.Matches(old, v.Raw)
	}
	if same && old.Certainty == record.Proven {
		return nil
	}
	watched, nested := watch(&d.walk, d.Policy, d.subject(d.Plan), v.Name)
	if out.typo || !watched && !same && len(out.notes) == 0 {
		if old != nil && old.Certainty == record.Untracked {
			return nil
		}
		return &record.Value{Name: v.Name}
	}
	if out.change == "" && old != nil && old.Certainty == record.Proven && d.Fingerprinter.Matches(old, v.Raw) {
		return nil
	}
	snapshot := record.Snapshot{Fingerprinter: d.Fingerprinter, Complete: true, Budget: func(string) int { return budget(nested) }}
	next := snapshot.Of([]osb.Value{v}).Values[0]
	if old != nil || !d.Known.Parameters.Complete {
		next.Inside = carryOver(next.Inside, old)
	}
	next = d.applyNotes(next, out.notes)
	return &next
}

func (d *decider) afterStrip(label string, v osb.Value, old *record.Value, out outcome) *record.Value {
	if out.change != Unverified {
		return old
	}
	return new(d.Fingerprinter.Leaf(label, v.Raw, record.Assumed))
}

// carryOver keeps what was known about members that an update left out: a provision-only one lives
// on at the broker. Any other may have been erased, so all are merely assumed.
func carryOver(sent record.Set, old *record.Value) record.Set {
	if old == nil {
		old = &record.Value{}
	}
	values := slices.Clone(sent.Values)
	for i := range values {
		if inner := old.Inside.Find(values[i].Name); inner != nil || !old.Inside.Complete {
			values[i].Inside = carryOver(values[i].Inside, inner)
		}
	}
	for _, left := range old.Inside.Assume().Values {
		// An array's items are gone once it shrinks. A set that is not complete may hide a newer value.
		if sent.Complete && sent.Find(left.Name) == nil && !record.IsItem(left.Name) {
			values = append(values, left)
		}
	}
	return record.Set{Complete: sent.Complete && old.Inside.Complete}.With(values...)
}

// applyNotes corrects the snapshot of a value for the parts of it that the broker does not get.
func (d *decider) applyNotes(v record.Value, notes []note) record.Value {
	var fixed []record.Value
	var dropped []string
	for _, n := range notes {
		child := record.Value{Name: n.label, Certainty: record.Unknown}
		if found := v.Inside.Find(n.label); found != nil {
			child = *found
		}
		switch {
		case n.typo:
			child = record.Value{Name: n.label}
		case !n.stripped:
			child = d.applyNotes(child, n.notes)
		case n.earlier == nil && n.change == Added:
			dropped = append(dropped, n.label)
		case n.earlier != nil || n.change == Unverified:
			child = *d.afterStrip(n.label, n.value, n.earlier, n.outcome)
		}
		if n.dropsChange() { // What was sent is then not what the instance has.
			v.Certainty, v.Fingerprint, v.Spelling = record.Unknown, record.Fingerprint{}, record.Fingerprint{}
		}
		fixed = append(fixed, child)
	}
	v.Inside = v.Inside.With(fixed...)
	if len(dropped) > 0 {
		v.Inside.Values = slices.DeleteFunc(v.Inside.Values, func(child record.Value) bool { return slices.Contains(dropped, child.Name) })
	}
	return v
}

func (n note) dropsChange() bool {
	return n.stripped && n.change.Differs() || slices.ContainsFunc(n.notes, note.dropsChange)
}

// watch reports whether a decision under any plan of the service can need a top-level parameter's
// earlier value, and whether it can need those of its members.
func watch(w *schema.Walk, policy *Policy, s subject, name string) (watched, nested bool) {
	for i := range policy.Rules {
		for _, path := range policy.Rules[i].ProvisionOnly {
			if path[0].name == name && policy.Rules[i].matchesService(s) {
				watched, nested = true, nested || len(path) > 1
			}
		}
	}
	if s.service != nil {
		for _, plan := range s.service.Plans {
			p := plan.Root().Member(w, name)
			watched, nested = watched || p.Nested || p.Class >= schema.Omitted && p.Declared, nested || p.Nested
		}
	}
	return watched, nested
}

func budget(nested bool) int {
	if nested {
		return record.Deep
	}
	return record.Shallow
}

// Provisioned returns the state of an instance whose provision request the broker accepts.
// catalog may be nil; it only saves fingerprinting members that no decision needs.
func Provisioned(r *osb.Request, catalog *schema.Catalog, policy *Policy, fingerprinter record.Fingerprinter) record.State {
	snapshot := record.Snapshot{Fingerprinter: fingerprinter, Complete: true}
	if service := catalog.Service(r.ServiceID); service != nil {
		var walk schema.Walk
		snapshot.Budget = func(name string) int {
			_, nested := watch(&walk, policy, subject{serviceID: r.ServiceID, service: service}, name)
			return budget(nested)
		}
	}
	return record.State{Plan: r.PlanID, Parameters: snapshot.Of(r.Parameters)}
}
