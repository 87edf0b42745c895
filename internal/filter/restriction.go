package filter

import (
	"cmp"
	"slices"

	"osb-proxy/internal/schema"
)

// Reasons that do not come from a schema's class.
const (
	reasonRule     = "a rule lists it under provision_only"
	reasonKept     = "a rule lists it under keep"
	reasonRequired = "the update schema requires it"
	reasonTypo     = "neither the create schema nor the record knows it, so the broker judges it"
	reasonRejected = "the broker's rejection names it"
	reasonUnnamed  = "the broker rejected a parameter without naming it, and keeps what an update leaves out"
)

// place is one position in the parameters, as one plan's schemas and the rules for that plan see it.
type place struct {
	*schema.Parameter
	// marks are the rule paths that lead further down from here.
	marks []mark
	// listed and kept are true if a provision_only or keep path ends here.
	listed, kept bool
	// spelledOut is true if a rule gives this member's very name.
	spelledOut bool
	onChanged  Action
}

type mark struct {
	rest      Path
	keep      bool
	onChanged Action
}

func (p *Policy) root(s subject) place {
	root := place{Parameter: s.plan.Root(), onChanged: p.OnChanged}
	for i := range p.Rules {
		rule := &p.Rules[i]
		if !rule.matches(s) {
			continue
		}
		if len(rule.ProvisionOnly) == 0 {
			root.onChanged = cmp.Or(rule.OnChanged, root.onChanged)
		}
		for _, path := range rule.ProvisionOnly {
			root.marks = append(root.marks, mark{rest: path, onChanged: rule.OnChanged})
		}
		for _, path := range rule.Keep {
			root.marks = append(root.marks, mark{rest: path, keep: true})
		}
	}
	return root
}

// child moves to the named member or, if index is not negative, to an array item.
func (p place) child(w *schema.Walk, name string, index int) place {
	c := place{onChanged: p.onChanged}
	isItem := index >= 0
	if isItem {
		c.Parameter = p.Item(w, index)
	} else {
		c.Parameter = p.Member(w, name)
	}
	for _, m := range p.marks {
		if !m.rest[0].matches(name, isItem) {
			continue
		}
		c.spelledOut = c.spelledOut || m.rest[0].kind == member
		m.rest = m.rest[1:]
		switch {
		case len(m.rest) > 0:
			c.marks = append(c.marks, m)
		case m.keep:
			c.kept = true
		default:
			c.listed = true
			c.onChanged = cmp.Or(m.onChanged, c.onChanged)
		}
	}
	if c.listed && (isItem || c.keepsInside()) { // It cannot go whole, so the rule holds for what is inside.
		c.marks = append(c.marks, mark{rest: Path{{kind: everyChild}}})
	}
	return c
}

// names lists the members that a schema or a rule spells out, sorted.
func (p place) names() []string {
	names := p.Names()
	for _, m := range p.marks {
		if m.rest[0].kind == member {
			names = append(names, m.rest[0].name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p place) keepsInside() bool {
	return slices.ContainsFunc(p.marks, func(m mark) bool { return m.keep })
}

// exemption returns why a value here is never stripped, or "".
func (p place) exemption(isContainer bool) string {
	switch {
	case p.kept || (isContainer && p.keepsInside()):
		return reasonKept
	case p.Required:
		return reasonRequired
	}
	return ""
}

func (p place) class() (schema.Class, string) {
	if p.listed {
		return schema.Forbidden, reasonRule
	}
	return p.Class, p.Reason
}

// places is the same place in each plan that an update involves.
type places []place

// child returns the places of a member or item, in scratch.
func (ps places) child(w *schema.Walk, name string, index int, scratch places) places {
	scratch = scratch[:0]
	for _, p := range ps {
		scratch = append(scratch, p.child(w, name, index))
	}
	return scratch
}

// restriction is what the plans say, taken together, about one place.
type restriction struct {
	// class is the strictest of any plan, and reason that plan's.
	class  schema.Class
	reason string
	// everywhere is true if every plan forbids it, and updatableSomewhere if some plan takes it.
	everywhere, updatableSomewhere bool
	// rejected is true if the class rests on the broker's word alone.
	rejected bool
	// exempt is true if it is never stripped.
	exempt bool
	// declared is true if provisioning can set it, so that it is no typo.
	declared bool
	// named is true if a schema or a rule spells out its name.
	named bool
	// nested is true if something inside it may be provision-only.
	nested        bool
	onChanged     Action
	schemaDefault []byte
}

// matters reports whether anything could happen to the value but being forwarded.
func (r restriction) matters() bool { return r.class != schema.Updatable || r.nested }

func (r restriction) className() string {
	if r.rejected {
		return ClassRejected
	}
	return r.class.String()
}

func (ps places) restriction(isContainer bool) restriction {
	r := restriction{everywhere: true, onChanged: Strip}
	exemption := ""
	kept := false
	for _, p := range ps {
		class, reason := p.class()
		if class > r.class {
			r.class, r.reason = class, reason
		}
		if p.onChanged == Refuse {
			r.onChanged = Refuse
		}
		if r.schemaDefault == nil {
			r.schemaDefault = p.Default
		}
		r.everywhere = r.everywhere && class == schema.Forbidden
		r.updatableSomewhere = r.updatableSomewhere || class < schema.Omitted
		r.declared = r.declared || p.Declared || p.listed
		r.named = r.named || p.Named || p.spelledOut
		r.nested = r.nested || p.Nested || len(p.marks) > 0
		exemption = cmp.Or(exemption, p.exemption(isContainer))
		kept = kept || p.kept
	}
	r.nested = r.nested && isContainer && !kept
	r.exempt = exemption != ""
	r.updatableSomewhere = r.updatableSomewhere || r.exempt
	if r.exempt && r.class != schema.Updatable {
		r.class, r.reason = schema.Updatable, exemption
		r.everywhere = false
	}
	return r
}

// rejects reports whether some plan turns down this value of a narrowed parameter.
func (ps places) rejects(value []byte) bool {
	return slices.ContainsFunc(ps, func(p place) bool { return p.Class == schema.Narrowed && len(p.Violations(value)) > 0 })
}
