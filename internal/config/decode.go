package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// maxDecodeProblems is where it is plain that the file is not a broker file.
const maxDecodeProblems = 20

// decode reads a broker file. It reports what it can go on after, and returns what it cannot.
func (r *report) decode(text string) (File, error) {
	document, err := parse(text)
	if err != nil {
		return File{}, err
	}
	document, err = expand(document)
	if err != nil {
		return File{}, err
	}
	if document.Type() != ast.MappingType {
		return File{}, errors.New("expected keys and values, such as name: value")
	}

	// The decoder stops at its first problem, so it runs again without each value that it has turned down.
	d := decoder{report: r, places: map[*token.Token]place{}, skipped: map[*token.Token]bool{}}
	for range maxDecodeProblems {
		file := Defaults()
		err := yaml.NodeToValue(d.index(document, ""), &file, yaml.Strict())
		if err == nil {
			return file, nil
		}
		if !d.explain(err) {
			return File{}, errors.New("not a broker file") // The decoder's own message quotes the source.
		}
	}
	return File{}, errors.New("too many problems; is this a broker file?")
}

// decoder ties the library's errors, which carry a token, to keys.
type decoder struct {
	*report
	places  map[*token.Token]place
	skipped map[*token.Token]bool
}

type place struct {
	key string
	// entry is the token of the mapping key or list item.
	entry *token.Token
}

// index notes the key and line of everything in an expanded node, and returns the node without what is
// skipped or null. Each use of an alias gets tokens of its own.
func (d *decoder) index(node ast.Node, key string) ast.Node {
	own := *node.GetToken()
	switch n := node.(type) {
	case *ast.MappingNode:
		result := ast.Mapping(&own, false)
		for _, entry := range n.Values {
			name := entry.Key.GetToken()
			at := place{strings.TrimPrefix(key+"."+name.Value, "."), name}
			value := d.child(entry.Value, at)
			if value != nil {
				ownName := *name
				d.places[&ownName] = at
				result.Values = append(result.Values, ast.MappingValue(&ownName, ast.String(&ownName), value))
			}
		}
		return result
	case *ast.SequenceNode:
		result := ast.Sequence(&own, false)
		for i, item := range n.Values {
			value := d.child(item, place{fmt.Sprintf("%s[%d]", key, i), item.GetToken()})
			if value == nil {
				value = ast.Null(&own) // Later items keep their numbers.
			}
			result.Values = append(result.Values, value)
		}
		return result
	case *ast.BoolNode:
		return ast.Bool(&own)
	case *ast.NullNode:
		return ast.Null(&own)
	}
	return ast.String(&own)
}

func (d *decoder) child(node ast.Node, at place) ast.Node {
	d.lines[at.key] = at.entry.Position.Line
	if d.skipped[at.entry] {
		return nil
	}
	value := d.index(node, at.key)
	d.places[value.GetToken()] = at
	return value
}

// explain reports a decoding error and skips its value. It returns false if it cannot tell which that is.
func (d *decoder) explain(err error) bool {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return false
	}
	at, ok := d.places[located.GetToken()]
	if !ok {
		return false
	}
	d.skipped[at.entry] = true

	switch e := located.(type) {
	case *yaml.UnknownFieldError:
		d.unknownKey(at)
	case *yaml.UnexpectedNodeTypeError:
		if e.Expected == ast.SequenceType {
			d.problem(at.key, "expected a list, such as [a, b]")
		} else {
			d.problem(at.key, "expected keys and values, such as name: value")
		}
	case *yaml.TypeError:
		if e.DstType.Kind() == reflect.Bool {
			d.problem(at.key, "must be true or false")
		} else {
			d.problem(at.key, "expected a single value")
		}
	default:
		return false
	}
	return true
}

// plainKey matches a key that is safe to show. A missing space or a stray comma turns a value into a key.
var plainKey = regexp.MustCompile(`^[A-Za-z_-]{1,32}$`)

func (d *decoder) unknownKey(at place) {
	name := at.entry.Value
	parent := strings.TrimSuffix(strings.TrimSuffix(at.key, name), ".")
	known := keysUnder(parent)
	advice := suggest(name, known)
	if advice == "" {
		advice = "; the keys here are " + strings.Join(known, ", ")
	}
	if plainKey.MatchString(name) {
		d.problem(at.key, "unknown key%s", advice)
		return
	}
	d.problems = append(d.problems, Problem{d.path, at.entry.Position.Line, "unknown key" + advice})
}

// keysUnder returns the keys that the mapping at a key may have.
func keysUnder(key string) []string {
	known := fields(reflect.TypeFor[File]())
	for step := range strings.SplitSeq(key, ".") {
		name, _, _ := strings.Cut(step, "[")
		i := slices.IndexFunc(known, func(f reflect.StructField) bool { return f.Tag.Get("yaml") == name })
		if i >= 0 {
			known = fields(known[i].Type)
		}
	}
	names := make([]string, len(known))
	for i, field := range known {
		names[i] = field.Tag.Get("yaml")
	}
	return names
}

// fields returns the fields of a struct, or of the struct behind a pointer or in a slice.
func fields(t reflect.Type) []reflect.StructField {
	if t.Kind() != reflect.Struct {
		t = t.Elem()
	}
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}
