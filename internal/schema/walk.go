package schema

import "slices"

// maxSteps bounds the work that one request can cause in schemas with very many branches.
const maxSteps = 2_000_000

// Walk is the budget for the questions about one request. When it is spent, every further
// parameter counts as updatable. The zero value is a full budget.
type Walk struct{ steps int }

func (w *Walk) spent() bool { return w.steps > maxSteps }

// step is a member name or, if index is not negative, an array index.
type step struct {
	name  string
	index int
}

// descend returns the schema that every valid value of n imposes on its child at s.
func (w *Walk) descend(n *node, s step) *node {
	var memo map[*node]*node
	if n != nil && len(n.all)+len(n.choices) > 0 {
		memo = map[*node]*node{}
	}
	return w.descendOnce(n, s, memo)
}

func (w *Walk) descendOnce(n *node, s step, memo map[*node]*node) *node {
	w.steps++
	if n == nil || n.opaque || w.spent() {
		return nil
	}
	if n.never {
		return nothing
	}
	if memo != nil {
		if result, seen := memo[n]; seen {
			return result
		}
		memo[n] = nil // A loop that leads back here admits anything.
	}
	parts := w.own(n, s, make([]*node, 0, 2))
	for _, branch := range n.all {
		parts = append(parts, w.descendOnce(branch, s, memo))
	}
	for _, branches := range n.choices {
		results := make([]*node, len(branches))
		for i, branch := range branches {
			results[i] = w.descendOnce(branch, s, memo)
		}
		parts = append(parts, anyOf(results))
	}
	result := allOf(parts)
	if memo != nil {
		memo[n] = result
	}
	return result
}

// own appends what n's own keywords say about the child at s.
func (w *Walk) own(n *node, s step, parts []*node) []*node {
	if s.index >= len(n.tuple) {
		return append(parts, n.items)
	}
	if s.index >= 0 {
		return append(parts, n.tuple[s.index])
	}
	property, matched := n.properties[s.name]
	parts = append(parts, property)
	for _, p := range n.patterns {
		w.steps++
		if p.re == nil {
			matched = true
		} else if p.re.MatchString(s.name) {
			parts = append(parts, p.schema)
			matched = true
		}
	}
	if !matched {
		parts = append(parts, n.additional)
	}
	if n.unevaluated.isNever() && !w.some(n, func(m *node) bool {
		return m.mayName(s.name) || admits(m.additional) || admits(m.unevaluated)
	}) {
		parts = append(parts, nothing)
	}
	return parts
}

func admits(keyword *node) bool { return keyword != nil && !keyword.never }

func allOf(parts []*node) *node {
	var only *node
	var several []*node
	for _, part := range parts {
		switch {
		case part.isNever():
			return nothing
		case part == nil || part == only:
		case only == nil:
			only = part
		default:
			several = append(several, part)
		}
	}
	if several == nil {
		return only
	}
	return joined(&node{all: append(several, only)})
}

func anyOf(branches []*node) *node {
	if slices.Contains(branches, nil) {
		return nil
	}
	branches = slices.Compact(slices.DeleteFunc(branches, (*node).isNever))
	switch len(branches) {
	case 0:
		return nothing
	case 1:
		return branches[0]
	}
	return joined(&node{choices: [][]*node{branches}})
}

func joined(n *node) *node {
	n.summary = summarise(n, nil)
	return n
}

// some reports whether test holds for n or a subschema that applies to the same value.
// It also reports true if the budget runs out, so callers ask for reasons to keep a parameter.
func (w *Walk) some(n *node, test func(*node) bool) bool {
	if n == nil {
		return false
	}
	if len(n.all)+len(n.choices)+len(n.beside) == 0 {
		return test(n)
	}
	seen := map[*node]bool{nil: true}
	queue := []*node{n}
	for len(queue) > 0 {
		n = queue[0]
		queue = queue[1:]
		w.steps++
		if w.spent() {
			return true
		}
		if seen[n] {
			continue
		}
		seen[n] = true
		if test(n) {
			return true
		}
		queue = append(append(queue, n.all...), n.beside...)
		for _, branches := range n.choices {
			queue = append(queue, branches...)
		}
	}
	return false
}

// always reports whether test holds for n or a subschema that always applies with it.
func (w *Walk) always(n *node, test func(*node) bool) bool {
	if n == nil || len(n.all) == 0 {
		return n != nil && test(n)
	}
	seen := map[*node]bool{nil: true}
	queue := []*node{n}
	for ; len(queue) > 0 && !w.spent(); queue = queue[1:] {
		w.steps++
		n = queue[0]
		if seen[n] {
			continue
		}
		seen[n] = true
		if test(n) {
			return true
		}
		queue = append(queue, n.all...)
	}
	return false
}

func (n *node) hasProperty(name string) bool {
	_, named := n.properties[name]
	return named
}

// declares reports whether n names the member, or has a pattern that is known to match it.
func (n *node) declares(name string) bool {
	return n.hasProperty(name) || slices.ContainsFunc(n.patterns, func(p pattern) bool { return p.re != nil && p.re.MatchString(name) })
}

// mayName is declares, with the benefit of the doubt.
func (n *node) mayName(name string) bool {
	return n.opaque || n.declares(name) || slices.ContainsFunc(n.patterns, func(p pattern) bool { return p.re == nil })
}
