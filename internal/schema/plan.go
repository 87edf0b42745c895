package schema

import (
	"maps"
	"slices"
	"sync"
)

// Class says why an update should not carry a parameter. Later classes are stricter.
type Class uint8

const (
	// Updatable is any parameter that no other class takes.
	Updatable Class = iota
	// Narrowed is declared differently for create and update; it depends on the value whether it passes.
	Narrowed
	// Omitted is declared for create, and left out of an open update schema that names others.
	Omitted
	// Forbidden is in no valid update.
	Forbidden
)

func (c Class) String() string {
	return [...]string{"updatable", "narrowed", "omitted", "forbidden"}[c]
}

// Reasons for a class, as they appear in logs and tables.
const (
	ReasonClosed   = "the update schema does not admit it"
	ReasonMarked   = "the create schema marks it prohibitUpdate"
	ReasonOmitted  = "only the create schema declares it"
	ReasonNarrowed = "the update schema takes other values than the create schema"
)

// Parameter is what a plan's schemas say about one place in the parameters.
// The zero value is a place about which they say nothing.
type Parameter struct {
	Class  Class
	Reason string
	// Declared is true if the create schema knows the parameter, or the plan declares none at all.
	Declared bool
	// Named is true if one of the schemas spells the name out. Any other name may be a user's data.
	Named bool
	// Required is true if the update schema may require it; it is then never stripped.
	Required bool
	// Default is the create schema's default, or nil.
	Default []byte
	// Nested is true if something inside the value may be provision-only.
	Nested bool

	rules          *planRules
	create, update *node
	validator      func() *validator
}

type planRules struct {
	root           Parameter
	create, update *document
	problems       []string
	declaresNone   bool
	namesSome      bool            // The update schema names at least one member.
	names          map[string]bool // Top-level names in either schema.
	topLevel       sync.Map        // Those names, once asked for, to *Parameter.
}

func compilePlan(schemas []byte) *planRules {
	all, _ := decode(schemas) // Schemas that are absent say nothing.
	r := &planRules{
		create: newDocument(dig(all, "service_instance", "create", "parameters")),
		update: newDocument(dig(all, "service_instance", "update", "parameters")),
		names:  map[string]bool{},
	}
	compileAs := func(name string, doc *document) *node {
		root, problems := compile(doc)
		for _, problem := range problems {
			r.problems = append(r.problems, name+" schema: "+problem)
		}
		return root
	}
	r.root = Parameter{rules: r, create: compileAs("create", r.create), update: compileAs("update", r.update), Nested: true}
	created := memberNames(r.root.create)
	updated := memberNames(r.root.update)
	r.declaresNone = len(created) == 0
	r.namesSome = len(updated) > 0
	maps.Copy(r.names, created)
	maps.Copy(r.names, updated)
	return r
}

func memberNames(n *node) map[string]bool {
	names := map[string]bool{}
	new(Walk).some(n, func(m *node) bool {
		for name := range m.properties {
			names[name] = true
		}
		return false
	})
	return names
}

var unknown = &Parameter{}

// Root returns the parameters object. p may be nil, for a plan that is not in the catalog.
func (p *Plan) Root() *Parameter {
	if p == nil {
		return unknown
	}
	return &p.schemas.rules().root
}

// Problems lists the parts of the plan's schemas that were not understood, and so forbid nothing.
func (p *Plan) Problems() []string { return p.schemas.rules().problems }

// Names lists the members that either schema declares at this place, sorted.
func (p *Parameter) Names() []string {
	names := memberNames(p.create)
	maps.Copy(names, memberNames(p.update))
	return slices.Sorted(maps.Keys(names))
}

// RequiredNames lists the members that every valid update must hold at this place, sorted.
func (p *Parameter) RequiredNames() []string {
	names := map[string]bool{}
	new(Walk).always(p.update, func(n *node) bool {
		maps.Copy(names, n.required)
		return false
	})
	return slices.Sorted(maps.Keys(names))
}

// Inside returns the place of a member or, if name is empty, of an array's items, with no class.
// Unlike Member and Item, it also goes where nothing can be provision-only.
func (p *Parameter) Inside(name string) *Parameter {
	if name == "" {
		return p.child(new(Walk), step{})
	}
	return p.child(new(Walk), step{name: name, index: -1})
}

// Item returns the array item at index.
func (p *Parameter) Item(w *Walk, index int) *Parameter {
	if !p.Nested {
		return unknown
	}
	return p.child(w, step{index: index})
}

// Member returns the object member with this name.
func (p *Parameter) Member(w *Walk, name string) *Parameter {
	if !p.Nested {
		return unknown
	}
	// Only the catalog's own names are cached, so that callers cannot grow the cache.
	cacheable := p == &p.rules.root && p.rules.names[name]
	if cacheable {
		if cached, ok := p.rules.topLevel.Load(name); ok {
			member, _ := cached.(*Parameter)
			return member
		}
	}
	member := p.classify(w, name)
	if w.spent() {
		return unknown
	}
	if cacheable {
		p.rules.topLevel.Store(name, member)
	}
	return member
}

func (p *Parameter) child(w *Walk, s step) *Parameter {
	c := &Parameter{rules: p.rules, create: w.descend(p.create, s), update: w.descend(p.update, s)}
	// Where both schemas admit the same members, a member that the update schema rejects is a typo.
	marks := c.create != nil && c.create.marks
	restricts := admits(c.update) && c.update.restricts && (c.create == nil || c.create.shape != c.update.shape)
	c.Nested = marks || restricts
	return c
}

func (p *Parameter) classify(w *Walk, name string) *Parameter {
	c := p.child(w, step{name: name, index: -1})
	declared := w.some(p.create, func(n *node) bool { return n.declares(name) })
	marked := false
	w.always(p.create, func(n *node) bool {
		// Annotations are read from the declaration itself, so they hold under any $schema.
		return w.always(n.properties[name], func(property *node) bool {
			marked = marked || property.marked
			if c.Default == nil {
				c.Default = property.fallback
			}
			return false
		})
	})
	c.Declared = declared || p.rules.declaresNone
	c.Required = w.some(p.update, func(n *node) bool { return n.required[name] })
	spellsOut := func(n *node) bool { return n.hasProperty(name) }
	c.Named = w.some(p.create, spellsOut) || w.some(p.update, spellsOut)
	topLevel := p == &p.rules.root
	if topLevel {
		c.validator = sync.OnceValue(func() *validator { return newValidator(p.rules.update, c.update) })
	}
	switch {
	case c.update.isNever():
		c.Class, c.Reason = Forbidden, ReasonClosed
	case marked:
		c.Class, c.Reason = Forbidden, ReasonMarked
	// Brokers replace objects whole, so stripping a member that is merely omitted would erase it.
	case !topLevel || !declared || w.some(p.update, func(n *node) bool { return n.counted || n.dependent[name] }):
	case p.rules.namesSome && !w.some(p.update, func(n *node) bool { return n.mayName(name) || n.required[name] }):
		c.Class, c.Reason = Omitted, ReasonOmitted
	case c.create != nil && c.update != nil && c.create.meaning != c.update.meaning &&
		w.some(p.update, func(n *node) bool { return n.declares(name) }):
		c.Class, c.Reason = Narrowed, ReasonNarrowed
	}
	return c
}
