package schema

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unsafe"
)

// node is a schema reduced to what decides which members a value may have. A nil node admits anything.
type node struct {
	never  bool // No value is valid.
	opaque bool // Not understood: it admits anything and may name any member.

	properties  map[string]*node
	patterns    []pattern
	additional  *node // additionalProperties, if present.
	unevaluated *node // unevaluatedProperties, if present.
	tuple       []*node
	items       *node // Applies after tuple.

	all     []*node   // allOf and $ref.
	choices [][]*node // anyOf, oneOf, and then/else: one of each group holds.
	beside  []*node   // if, dependentSchemas and the like: they name members but never forbid one.

	required  map[string]bool
	dependent map[string]bool // Members whose presence matters to other members.
	counted   bool            // minProperties: removing any member may make the value invalid.

	marked   bool // prohibitUpdate: true.
	fallback []byte
	source   any // The schema that the node was compiled from; nil for one made by a walk.

	summary
}

// summary describes a node and everything below it, so that walks can stop early.
type summary struct {
	restricts bool   // Some member, at any depth, may be forbidden.
	marks     bool   // Some member, at any depth, may be marked.
	shape     uint64 // Equal for nodes that admit the same members.
	meaning   uint64 // Equal for nodes that admit the same values.
}

type pattern struct {
	re     *regexp.Regexp // Nil if Go cannot compile it; then it may match anything.
	schema *node
}

var (
	nothing = &node{never: true, source: false, summary: summary{shape: 1, meaning: 1}}
	seed    = maphash.MakeSeed()
)

func (n *node) isNever() bool { return n != nil && n.never }

// compiler visits each subschema once, however often it is referred to.
type compiler struct {
	*document
	nodes    map[unsafe.Pointer]*node
	problems map[string]bool
}

func compile(doc *document) (*node, []string) {
	c := &compiler{document: doc, nodes: map[unsafe.Pointer]*node{}, problems: map[string]bool{}}
	root := c.node(doc.root)
	var problems []string
	for problem := range c.problems {
		problems = append(problems, problem)
	}
	slices.Sort(problems)
	return root, problems
}

func (c *compiler) notUnderstood(source any, format string, args ...any) *node {
	c.problems[fmt.Sprintf(format, args...)] = true
	return &node{opaque: true, source: source}
}

func (c *compiler) node(schema any) *node {
	switch schema := schema.(type) {
	case nil:
		return nil
	case bool:
		if schema {
			return &node{source: true}
		}
		if c.draft >= draft6 {
			return nothing
		}
	case object:
		identity := reflect.ValueOf(schema).UnsafePointer()
		if n, seen := c.nodes[identity]; seen {
			return n
		}
		// Until it is finished, a node that a loop leads back to claims the worst and equals no other.
		unique := maphash.Comparable(seed, identity)
		n := &node{source: schema, summary: summary{true, true, unique, unique}}
		c.nodes[identity] = n
		c.fill(n, schema, identity == reflect.ValueOf(c.rootObject()).UnsafePointer())
		n.summary = summarise(n, schema)
		return n
	}
	return c.notUnderstood(schema, "a subschema is not an object")
}

func (c *compiler) rootObject() object {
	root, _ := c.root.(object)
	return root
}

func (c *compiler) fill(n *node, schema object, isRoot bool) {
	n.marked = schema["prohibitUpdate"] == true
	if value, ok := schema["default"]; ok {
		n.fallback, _ = json.Marshal(value) // It was decoded from JSON.
	}
	if c.draft == draftUnknown && isRoot {
		n.opaque = c.notUnderstood(schema, "unknown $schema %q", schema["$schema"]).opaque
	}
	if !isRoot && c.rebases(schema) {
		n.opaque = c.notUnderstood(schema, "a subschema has its own id").opaque
		return
	}
	if ref, ok := schema["$ref"]; ok {
		if target, found := c.resolve(ref); found {
			n.all = append(n.all, c.node(target))
		} else {
			n.all = append(n.all, c.notUnderstood(schema, "$ref %q leads nowhere in this schema", ref))
		}
		if c.draft < draft2019 { // Until then, a reference replaces its siblings.
			n.never = n.all[0].isNever()
			return
		}
	}
	c.members(n, schema)
	c.items(n, schema)
	c.combinators(n, schema)
	c.presence(n, schema)
	not, isObject := schema["not"].(object)
	notAnything := (isObject && len(not) == 0) || (schema["not"] == true && c.draft >= draft6)
	n.never = notAnything || slices.ContainsFunc(n.all, (*node).isNever) || slices.ContainsFunc(n.choices, allNever)
}

func allNever(nodes []*node) bool {
	return !slices.ContainsFunc(nodes, func(n *node) bool { return !n.isNever() })
}

// closable compiles a keyword that takes false in every draft.
func (c *compiler) closable(schema any) *node {
	if schema == false {
		return nothing
	}
	return c.node(schema)
}

func (c *compiler) members(n *node, schema object) {
	properties := c.objectAt(n, schema, "properties")
	n.properties = make(map[string]*node, len(properties))
	for name, property := range properties {
		n.properties[name] = c.node(property)
	}
	for source, property := range c.objectAt(n, schema, "patternProperties") {
		re, err := regexp.Compile(source)
		// Go and ECMA agree on the rest of the syntax that both accept, but not on these classes.
		if err != nil || strings.Contains(source, `\s`) || strings.Contains(source, `\S`) || strings.Contains(source, "[:") {
			re = nil
			c.notUnderstood(nil, "pattern %q is assumed to match every name", source)
		}
		n.patterns = append(n.patterns, pattern{re, c.node(property)})
	}
	n.additional = c.closable(schema["additionalProperties"])
	if c.draft >= draft2019 {
		n.unevaluated = c.node(schema["unevaluatedProperties"])
	}
	if _, ok := schema["propertyNames"]; ok && c.draft >= draft6 {
		c.notUnderstood(nil, "propertyNames is ignored")
	}
}

// objectAt returns a keyword's object. A keyword of another type makes n opaque.
func (c *compiler) objectAt(n *node, schema object, keyword string) object {
	fields, ok := schema[keyword].(object)
	if !ok && schema[keyword] != nil {
		n.opaque = c.notUnderstood(nil, "%s is not an object", keyword).opaque
	}
	return fields
}

func (c *compiler) list(schemas any) []*node {
	list, _ := schemas.([]any)
	nodes := make([]*node, len(list))
	for i, schema := range list {
		nodes[i] = c.node(schema)
	}
	return nodes
}

func (c *compiler) items(n *node, schema object) {
	_, isTuple := schema["items"].([]any)
	switch {
	case isTuple && c.draft >= draft2020:
		c.notUnderstood(nil, "items is a list")
	case isTuple:
		n.tuple = c.list(schema["items"])
		n.items = c.closable(schema["additionalItems"])
	case c.draft >= draft2020:
		n.tuple = c.list(schema["prefixItems"])
		n.items = c.node(schema["items"])
	default:
		n.items = c.node(schema["items"])
	}
}

func (c *compiler) combinators(n *node, schema object) {
	n.all = append(n.all, c.list(schema["allOf"])...)
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if branches := c.list(schema[keyword]); len(branches) > 0 {
			n.choices = append(n.choices, branches)
		}
	}
	if condition, ok := schema["if"]; ok && c.draft >= draft7 {
		n.beside = append(n.beside, c.node(condition))
		n.choices = append(n.choices, []*node{c.node(schema["then"]), c.node(schema["else"])})
	}
	for _, keyword := range []string{"$dynamicRef", "$recursiveRef"} {
		if _, ok := schema[keyword]; ok {
			n.all = append(n.all, c.notUnderstood(schema, "%s is not followed", keyword))
		}
	}
}

// presence notes the keywords under which removing a member could make a valid value invalid.
func (c *compiler) presence(n *node, schema object) {
	note := func(set *map[string]bool, names any) {
		list, _ := names.([]any)
		for _, name := range list {
			if name, ok := name.(string); ok {
				if *set == nil {
					*set = map[string]bool{}
				}
				(*set)[name] = true
			}
		}
	}
	note(&n.required, schema["required"])
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		dependencies, _ := schema[keyword].(object)
		for _, dependency := range dependencies {
			if _, isSchema := dependency.(object); isSchema {
				n.beside = append(n.beside, c.node(dependency))
			}
			note(&n.dependent, dependency)
		}
	}
	minimum, _ := schema["minProperties"].(json.Number)
	n.counted = minimum != "" && minimum != "0"
}
