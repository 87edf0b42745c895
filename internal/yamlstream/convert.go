package yamlstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 1000
	// maxAliasBytes is how much larger than its YAML, twice over, the JSON of one piece may be.
	maxAliasBytes = 8 << 20
)

// convert returns the piece's documents as JSON.
func (p piece) convert() ([]byte, error) {
	c := converter{piece: p, out: make([]byte, 0, len(p.text))}
	decoder := yaml.NewDecoder(bytes.NewReader(p.text))
	for {
		var document yaml.Node // A Node, unlike a map, has no alias expanded yet.
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return c.out, nil
		}
		if err != nil {
			return nil, p.syntaxError(err)
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			if err := c.value(root, 0); err != nil {
				return nil, err
			}
			c.out = append(c.out, '\n')
		}
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// The parser's messages are fixed phrases, but for the one that quotes an alias.
	quotedAlias = regexp.MustCompile(`(?s)unknown anchor.*`)
)

func (p piece) syntaxError(err error) error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	if parts == nil {
		return errors.New("not valid YAML or JSON")
	}
	problem := quotedAlias.ReplaceAllString(parts[2], "an alias has no anchor; put quotes around a value that starts with *")
	if line, err := strconv.Atoi(parts[1]); err == nil {
		problem = fmt.Sprintf("line %d: %s", line+p.lineOffset, problem)
	}
	return fmt.Errorf("not valid YAML or JSON, or cut short: %s", problem)
}

type converter struct {
	piece
	out []byte
	// merged counts the members that merge keys have brought in, since not all reach out.
	merged int
}

func (c *converter) problem(n *yaml.Node, what string) error {
	return fmt.Errorf("line %d: %s", n.Line+c.lineOffset, what)
}

func (c *converter) checkBounds(n *yaml.Node, depth int) error {
	const memberBytes = 24
	if depth > maxDepth {
		return c.problem(n, fmt.Sprintf("the YAML nests more than %d deep", maxDepth))
	}
	if len(c.out)+c.merged*memberBytes > 2*len(c.text)+maxAliasBytes {
		return c.problem(n, fmt.Sprintf("the YAML's aliases expand to more than %d MiB", maxAliasBytes>>20))
	}
	return nil
}

func (c *converter) value(n *yaml.Node, depth int) error {
	if err := c.checkBounds(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return c.value(n.Alias, depth+1)
	case yaml.MappingNode:
		return c.object(n, depth)
	case yaml.SequenceNode:
		return c.array(n, depth)
	default:
		return c.scalar(n)
	}
}

func (c *converter) array(n *yaml.Node, depth int) error {
	c.out = append(c.out, '[')
	for i, item := range n.Content {
		if i > 0 {
			c.out = append(c.out, ',')
		}
		if err := c.value(item, depth+1); err != nil {
			return err
		}
	}
	c.out = append(c.out, ']')
	return nil
}

type member struct {
	name  string
	value *yaml.Node
}

// object writes a mapping. As in kubectl, the last of two members with one name counts.
func (c *converter) object(n *yaml.Node, depth int) error {
	members, err := c.appendMembers(make([]member, 0, len(n.Content)/2), n, depth)
	if err != nil {
		return err
	}
	last := map[string]int{}
	for i, m := range members {
		last[m.name] = i
	}
	c.out = append(c.out, '{')
	for i, m := range members {
		if last[m.name] != i {
			continue
		}
		c.out, _ = jsontext.AppendQuote(c.out, m.name) // The parser admits only UTF-8.
		c.out = append(c.out, ':')
		if err := c.value(m.value, depth+1); err != nil {
			return err
		}
		if i < len(members)-1 {
			c.out = append(c.out, ',')
		}
	}
	c.out = append(c.out, '}')
	return nil
}

func (c *converter) appendMembers(members []member, mapping *yaml.Node, depth int) ([]member, error) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolved(pair[0])
		var err error
		if key.Tag == "!!merge" {
			members, err = c.appendMerged(members, resolved(pair[1]), depth+1)
		} else {
			var name string
			name, err = c.name(key)
			members = append(members, member{name, pair[1]})
		}
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

// appendMerged adds what a merge key names: a mapping, or a list in which the first has the last word.
func (c *converter) appendMerged(members []member, source *yaml.Node, depth int) ([]member, error) {
	c.merged += len(source.Content) + 1
	err := c.checkBounds(source, depth)
	switch {
	case err != nil:
		return nil, err
	case source.Kind == yaml.MappingNode:
		return c.appendMembers(members, source, depth)
	case source.Kind != yaml.SequenceNode:
		return nil, c.problem(source, "a merge key takes a mapping, or a list of them")
	}
	for _, item := range slices.Backward(source.Content) {
		members, err = c.appendMerged(members, resolved(item), depth+1)
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (c *converter) name(key *yaml.Node) (string, error) {
	if key.Kind != yaml.ScalarNode {
		return "", c.problem(key, "a key is a list or a mapping; is this a template that was not rendered?")
	}
	if isText(key) {
		return key.Value, nil
	}
	value, err := c.decode(key)
	return fmt.Sprint(value), err
}

func (c *converter) scalar(n *yaml.Node) error {
	if isText(n) {
		c.out, _ = jsontext.AppendQuote(c.out, n.Value) // The parser admits only UTF-8.
		return nil
	}
	value, err := c.decode(n)
	if err != nil {
		return err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return c.problem(n, "JSON cannot hold this value, such as .nan or binary data")
	}
	c.out = append(c.out, text...)
	return nil
}

// booleans are those that YAML 1.1, which kubectl reads, has beyond true and false.
var booleans = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq("y Y yes Yes YES on On ON") {
		words[word] = true
	}
	for word := range strings.FieldsSeq("n N no No NO off Off OFF") {
		words[word] = false
	}
	return words
}()

func isText(n *yaml.Node) bool {
	if n.Style == 0 && len(n.Value) <= len("yes") {
		if _, isBoolean := booleans[n.Value]; isBoolean {
			return false
		}
	}
	return n.Tag == "!!str" || n.Tag == "!!timestamp"
}

func (c *converter) decode(n *yaml.Node) (any, error) {
	if truth, isBoolean := booleans[n.Value]; isBoolean {
		return truth, nil
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, c.problem(n, "the value does not fit its tag")
	}
	return value, nil
}
