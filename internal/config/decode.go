package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// Problem is one thing wrong with a broker file. It never quotes a secret.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitzero"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is the error of a configuration that cannot be used.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// document is one file being read. It walks the syntax tree itself, because the library's decoder
// stops at the first problem and quotes the source, which may hold a secret.
type document struct {
	path     string
	lines    map[string]int // Dotted key to line.
	broken   map[string]bool
	anchors  map[string]ast.Node
	problems Problems
}

func newDocument(path string) *document {
	return &document{path: path, lines: map[string]int{}, broken: map[string]bool{}, anchors: map[string]ast.Node{}}
}

// problem reports on a key, once, at its line or that of the nearest key around it.
func (d *document) problem(key, format string, args ...any) {
	if d.broken[key] {
		return
	}
	d.broken[key] = true
	message := fmt.Sprintf(format, args...)
	if d.path == "" {
		d.problems = append(d.problems, Problem{File: flagOf[key], Message: message})
		return
	}
	if key != "" {
		message = key + ": " + message
	}
	d.problems = append(d.problems, Problem{d.path, d.line(key), message})
}

func (d *document) line(key string) int {
	for d.lines[key] == 0 && key != "" {
		key = key[:max(0, strings.LastIndexAny(key, ".["))]
	}
	return max(1, d.lines[key])
}

// decode fills file, and reports false if the text is not even YAML.
func (d *document) decode(text string, file *File) bool {
	text = strings.ReplaceAll(text, "\r\n", "\n") // The parser counts a CRLF after a comment as two lines.
	for i, line := range strings.Split(text, "\n") {
		content := strings.TrimLeft(line, " \t")
		if content != "" && content[0] != '#' && strings.Contains(line[:len(line)-len(content)], "\t") && !strings.HasPrefix(text, "{") {
			d.problems = append(d.problems, Problem{d.path, i + 1, "the line is indented with a tab; YAML needs spaces"})
		}
	}
	if len(d.problems) > 0 {
		return false
	}
	tree, err := parser.ParseBytes([]byte(text), 0, parser.AllowDuplicateMapKey())
	if err != nil {
		problem := Problem{d.path, 1, "not valid YAML"}
		if syntax, ok := errors.AsType[yaml.Error](err); ok {
			problem.Line, problem.Message = syntax.GetToken().Position.Line, "not valid YAML: "+syntax.GetMessage()
			if strings.Contains(text, " *") || strings.Contains(text, "[].") {
				problem.Message += `; a value that starts with "*" or holds "[]" needs quotes`
			}
		}
		d.problems = append(d.problems, problem)
		return false
	}
	docs := slices.DeleteFunc(tree.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType || doc.Body.Type() == ast.CommentType
	})
	switch {
	case len(docs) == 0:
		d.problem("", "the file is empty; it needs at least name and url")
	case len(docs) > 1:
		d.problems = append(d.problems, Problem{d.path, docs[1].Body.GetToken().Position.Line, "a second YAML document; give each broker its own file"})
	default:
		d.value(docs[0].Body, "", reflect.ValueOf(file).Elem(), "")
	}
	return len(docs) == 1 && !d.broken[""]
}

func (d *document) unwrap(node ast.Node, key string) ast.Node {
	switch n := node.(type) {
	case *ast.AnchorNode:
		value := d.unwrap(n.Value, key)
		d.anchors[n.Name.GetToken().Value] = value
		return value
	case *ast.AliasNode:
		value, ok := d.anchors[n.Value.GetToken().Value]
		if !ok {
			d.problem(key, `refers to an unknown anchor; quote a value that starts with "*"`)
		}
		return value
	case *ast.TagNode:
		return d.unwrap(n.Value, key)
	case *ast.LiteralNode:
		return n.Value
	}
	return node
}

func (d *document) value(node ast.Node, key string, target reflect.Value, tag reflect.StructTag) {
	if node = d.unwrap(node, key); node == nil || node.Type() == ast.NullType {
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.value(node, key, target.Elem(), tag)
	case reflect.Struct:
		d.mapping(node, key, target)
	case reflect.Slice:
		list, ok := node.(*ast.SequenceNode)
		if !ok {
			d.problem(key, "expected a list, such as [a, b]")
			return
		}
		target.Set(reflect.MakeSlice(target.Type(), len(list.Values), len(list.Values)))
		for i, item := range list.Values {
			itemKey := fmt.Sprintf("%s[%d]", key, i)
			d.lines[itemKey] = item.GetToken().Position.Line
			d.value(item, itemKey, target.Index(i), "")
		}
	default:
		if _, ok := node.(ast.ScalarNode); !ok {
			d.problem(key, "expected a single value")
			return
		}
		d.scalar(strings.TrimSpace(node.GetToken().Value), key, target, tag)
	}
}

func (d *document) scalar(text, key string, target reflect.Value, tag reflect.StructTag) {
	switch choices := strings.Split(tag.Get("enum"), ","); {
	case target.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			d.problem(key, "%q is not true or false", text)
		}
		target.SetBool(strings.EqualFold(text, "true"))
	case target.Type() == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(text)
		if err != nil || duration < 0 {
			d.problem(key, "%q is not a duration; write it with a unit, such as 30s or 2m", text)
		}
		target.SetInt(int64(duration))
	case len(choices) > 1 && !slices.Contains(choices, text):
		d.problem(key, "%q is not one of %s%s", text, strings.Join(choices, ", "), suggest(text, choices))
	default:
		target.SetString(text)
	}
}

// fields returns the keys of a struct type.
func fields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}

func (d *document) mapping(node ast.Node, key string, target reflect.Value) {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		d.problem(key, "expected keys and values, such as name: value")
		return
	}
	known := fields(target.Type())
	names := make([]string, len(known))
	for i, field := range known {
		names[i] = field.Tag.Get("yaml")
	}
	prefix := strings.TrimPrefix(key+".", ".")
	for _, entry := range mapping.Values {
		token := entry.Key.GetToken()
		child, i := prefix+token.Value, slices.Index(names, token.Value)
		first := d.lines[child]
		switch d.lines[child] = token.Position.Line; {
		case first != 0:
			delete(d.broken, child)
			d.problem(child, "duplicate key; it is already set on line %d", first)
		case i >= 0:
			d.value(entry.Value, child, target.FieldByIndex(known[i].Index), known[i].Tag)
		case suggest(token.Value, names) != "":
			d.problem(child, "unknown key%s", suggest(token.Value, names))
		default:
			d.problem(child, "unknown key; the keys here are %s", strings.Join(names, ", "))
		}
	}
	for i, field := range known {
		if field.Tag.Get("required") != "" && target.FieldByIndex(field.Index).IsZero() {
			d.problem(prefix+names[i], "is required")
		}
	}
}

func suggest(text string, choices []string) string {
	text = strings.ToLower(text)
	best, least := "", max(2, len(text)/3)+1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(text, choice)
		if choice == text+"_file" {
			distance = 0
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
