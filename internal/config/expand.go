package config

import (
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// maxExpandedBytes bounds what aliases can make of a file.
const maxExpandedBytes = 8 * maxFileBytes

// expander rewrites a document with no anchors, aliases, merge keys, tags or numbers. Left to itself,
// the decoder expands aliases without bound, lets a merged key beat the mapping's own, reads the user
// name 007 as 7, and skips a whole mapping that has a number for a key.
type expander struct {
	anchors map[string]anchor
	size    int
}

type anchor struct {
	node ast.Node
	size int
}

func expand(document ast.Node) (ast.Node, error) {
	e := expander{anchors: map[string]anchor{}}
	return e.node(document)
}

func (e *expander) node(node ast.Node) (ast.Node, error) {
	const nodeBytes = 8
	e.size += nodeBytes
	switch n := node.(type) {
	case *ast.AnchorNode:
		before := e.size
		value, err := e.node(n.Value)
		e.anchors[n.Name.GetToken().Value] = anchor{value, e.size - before}
		return value, err
	case *ast.AliasNode:
		return e.alias(n)
	case *ast.TagNode:
		return e.node(n.Value)
	case *ast.MappingKeyNode:
		return e.node(n.Value)
	case *ast.LiteralNode:
		return e.node(n.Value)
	case *ast.MappingNode:
		return e.mapping(n)
	case *ast.SequenceNode:
		return e.sequence(n)
	case *ast.NullNode, *ast.BoolNode:
		return node, nil
	case nil:
		return nil, &lineError{1, "not valid YAML"}
	}
	e.size += len(node.GetToken().Value)
	return scalar(node.GetToken()), nil
}

// scalar returns text as it was written. True and false count in quotes too, as templates put them.
func scalar(t *token.Token) ast.Node {
	t.Value = strings.TrimSpace(t.Value)
	if t.Value == "true" || t.Value == "false" {
		return ast.Bool(t)
	}
	return ast.String(t)
}

func (e *expander) alias(n *ast.AliasNode) (ast.Node, error) {
	target, ok := e.anchors[n.Value.GetToken().Value]
	if !ok {
		return nil, errorAt(n.GetToken(), `an alias has no anchor; quote a value that starts with "*"`)
	}
	e.size += target.size
	if e.size > maxExpandedBytes {
		return nil, errorAt(n.GetToken(), fmt.Sprintf("aliases make the file larger than %d KiB", maxExpandedBytes>>10))
	}
	return target.node, nil
}

func (e *expander) sequence(n *ast.SequenceNode) (ast.Node, error) {
	result := ast.Sequence(n.GetToken(), false)
	for _, item := range n.Values {
		value, err := e.node(item)
		if err != nil {
			return nil, err
		}
		result.Values = append(result.Values, value)
	}
	return result, nil
}

func (e *expander) mapping(n *ast.MappingNode) (ast.Node, error) {
	result := ast.Mapping(n.GetToken(), false)
	var merged []ast.Node
	lines := map[string]int{}
	for _, entry := range n.Values {
		key, err := e.node(entry.Key)
		if err != nil {
			return nil, err
		}
		value, err := e.node(entry.Value)
		if err != nil {
			return nil, err
		}
		name := key.GetToken()
		switch {
		case entry.Key.IsMergeKey():
			merged = append(merged, itemsOf(value)...)
		case lines[name.Value] != 0:
			return nil, errorAt(name, fmt.Sprintf("duplicate key; it is already set on line %d", lines[name.Value]))
		default:
			lines[name.Value] = name.Position.Line
			result.Values = append(result.Values, ast.MappingValue(name, ast.String(name), value))
		}
	}

	// A mapping's own keys win, then those of the mapping that was merged first.
	for _, node := range merged {
		other, ok := node.(*ast.MappingNode)
		if !ok {
			return nil, errorAt(n.GetToken(), "<< takes keys and values, or a list of them")
		}
		for _, entry := range other.Values {
			name := entry.Key.GetToken()
			if lines[name.Value] == 0 {
				lines[name.Value] = name.Position.Line
				result.Values = append(result.Values, entry)
			}
		}
	}
	return result, nil
}

// itemsOf returns the items of a list, and anything else as the only item.
func itemsOf(node ast.Node) []ast.Node {
	if list, ok := node.(*ast.SequenceNode); ok {
		return list.Values
	}
	return []ast.Node{node}
}
