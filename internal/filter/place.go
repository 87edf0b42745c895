package filter

import (
	"cmp"
	"slices"

	"osb-proxy/internal/schema"
)

// Reasons that come from the policy rather than a schema.
const (
	ReasonRule     = "a rule lists it under provision_only"
	ReasonKept     = "a rule lists it under keep"
	ReasonRequired = "the update schema requires it"
	ReasonTypo     = "neither the create schema nor the record knows it, so the broker judges it"
)

// place is one position in the parameters, as one plan's schemas and the rules for that plan see it.
type place struct {
	*schema.Parameter
	// marks are the rule paths that lead further down from here.
	marks []mark
	// listed and kept are true if a provision_only or keep path ends here.
	listed, kept bool
	onChanged    Action
}

type mark struct {
	rest Path
	keep bool
}

func (p *Policy) root(s subject) place {
	root := place{Parameter: s.plan.Root(), onChanged: p.OnChanged}
	for i := range p.Rules {
		if rule := &p.Rules[i]; rule.matches(s) {
			root.onChanged = cmp.Or(rule.OnChanged, root.onChanged)
			for _, path := range rule.ProvisionOnly {
				root.marks = append(root.marks, mark{path, false})
			}
			for _, path := range rule.Keep {
				root.marks = append(root.marks, mark{path, true})
			}
		}
	}
	return root
}

// child moves to the named member or, if index is not negative, to an array item.
func (p place) child(w *schema.Walk, name string, index int) place {
	c := place{onChanged: p.onChanged}
	if index >= 0 {
		c.Parameter = p.Item(w, index)
	} else {
		c.Parameter = p.Member(w, name)
	}
	for _, m := range p.marks {
		switch {
		case !m.rest[0].matches(name, index >= 0):
		case len(m.rest) > 1:
			c.marks = append(c.marks, mark{m.rest[1:], m.keep})
		case m.keep:
			c.kept = true
		default:
			c.listed = true
		}
	}
	if c.listed && (index >= 0 || c.keepsInside()) { // The rule then holds for whatever is inside.
		c.listed, c.marks = false, append(c.marks, mark{rest: Path{{kind: everyChild}}})
	}
	return c
}

func (p place) keepsInside() bool {
	return slices.ContainsFunc(p.marks, func(m mark) bool { return m.keep })
}

func (p place) class() (schema.Class, string) {
	switch {
	case p.kept || p.keepsInside():
		return schema.Updatable, ReasonKept
	case p.Required && (p.listed || p.Class != schema.Updatable):
		return schema.Updatable, ReasonRequired
	case p.listed:
		return schema.Forbidden, ReasonRule
	}
	return p.Class, p.Reason
}

func (p place) nested() bool { return !p.kept && (p.Nested || len(p.marks) > 0) }

// standing is what all the plans that may govern an update say about one place.
type standing struct {
	class  schema.Class
	reason string
	// contested is true if only one side of a plan change calls for class.
	// An unchanged value is then stripped, and any other forwarded.
	contested bool
	declared  bool
	named     bool // By a schema or a rule, as opposed to a pattern.
	nested    bool
	onChanged Action
	fallback  []byte
}

// matters reports whether anything could happen to the value but being forwarded.
func (s standing) matters() bool { return s.class != schema.Updatable || s.nested }

// plans is the same place in each plan that the instance may be on, and then in the plan that the
// request names, if that may be another.
type plans struct {
	places    []place
	hasTarget bool
}

func (ps plans) child(w *schema.Walk, name string, index int, scratch []place) plans {
	for _, p := range ps.places {
		scratch = append(scratch, p.child(w, name, index))
	}
	return plans{scratch, ps.hasTarget}
}

func (ps plans) current() []place {
	if ps.hasTarget {
		return ps.places[:len(ps.places)-1]
	}
	return ps.places
}

func (ps plans) standing() standing {
	s := standing{class: schema.Forbidden, onChanged: Strip, fallback: ps.places[0].Default}
	for _, p := range ps.current() {
		if class, reason := p.class(); class <= s.class {
			s.class, s.reason = class, reason
		}
		if !slices.Equal(p.Default, s.fallback) {
			s.fallback = nil
		}
	}
	if ps.hasTarget {
		class, reason := ps.places[len(ps.places)-1].class()
		s.contested = min(class, s.class) < schema.Forbidden
		if class == schema.Forbidden || s.class != schema.Forbidden && class < s.class {
			s.class, s.reason = class, reason
		}
	}
	kept := false
	for _, p := range ps.places {
		if _, reason := p.class(); reason == ReasonKept || p.Required && s.class != schema.Updatable {
			s.class, s.reason = schema.Updatable, cmp.Or(reason, ReasonRequired)
		}
		if p.onChanged == Refuse {
			s.onChanged = Refuse
		}
		s.declared = s.declared || p.Declared || p.listed
		s.named = s.named || p.Named || p.listed || len(p.marks) > 0
		s.nested, kept = s.nested || p.nested(), kept || p.kept
	}
	s.nested = s.nested && !kept
	return s
}

// rejects reports whether every plan turns down this value of a narrowed parameter.
func (ps plans) rejects(value []byte) bool {
	return !slices.ContainsFunc(ps.places, func(p place) bool {
		class, _ := p.class()
		return class == schema.Narrowed && len(p.Violations(value)) == 0
	})
}
