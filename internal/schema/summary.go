package schema

import (
	"encoding/json"
	"hash/maphash"
)

// summarise describes n from the summaries of its direct subschemas, so the cost stays linear.
// Hashes are added up, which makes them independent of the order of keywords and members.
func summarise(n *node, schema object) summary {
	type part struct {
		role  string
		name  string
		index int
		sum   uint64
	}
	var s summary
	add := func(role, name string, index int, child *node) {
		if child == nil {
			return
		}
		s.restricts = s.restricts || child.restricts || child.never
		s.marks = s.marks || child.marks || child.marked
		s.shape += maphash.Comparable(seed, part{role, name, index, child.shape})
		s.meaning += maphash.Comparable(seed, part{role, name, index, child.meaning})
	}
	for name, child := range n.properties {
		add("property", name, 0, child)
	}
	for _, p := range n.patterns {
		source := ""
		if p.re != nil {
			source = p.re.String()
		}
		add("pattern", source, 0, p.schema)
	}
	add("additional", "", 0, n.additional)
	add("unevaluated", "", 0, n.unevaluated)
	add("items", "", 0, n.items)
	for role, list := range map[string][]*node{"tuple": n.tuple, "all": n.all, "beside": n.beside} {
		for i, child := range list {
			add(role, "", i, child)
		}
	}
	for i, branches := range n.choices {
		for _, child := range branches {
			// A branch that restricts nothing changes no shape; this keeps enums written as oneOf out of it.
			shape := s.shape
			add("choice", "", i, child)
			if child != nil && child.shape == 0 {
				s.shape = shape
			}
		}
	}
	if n.never {
		s.shape++
	}
	for keyword, value := range schema {
		if keywords[keyword] == assertion || keyword == "not" {
			text, _ := json.Marshal(value) // It was decoded from JSON.
			s.meaning += maphash.Comparable(seed, part{role: keyword, sum: maphash.Bytes(seed, text)})
		}
	}
	return s
}
