package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser keeps the whole path of every node, so its memory is the product of these three.
// No broker file comes near any of them.
const (
	maxFileBytes = 128 << 10
	maxDepth     = 12
	maxKeyBytes  = 64
)

// lineError is a fault in the YAML itself, after which nothing more can be said of the file.
type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return e.message }

func errorAt(t *token.Token, message string) error { return &lineError{t.Position.Line, message} }

// parse returns the one document in text.
func parse(text string) (ast.Node, error) {
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than %d KiB", maxFileBytes>>10)
	}
	text = strings.ReplaceAll(text, "\r\n", "\n") // The lexer counts a CRLF after a comment as two lines.
	if err := checkSpaces(text); err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(text)
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(err, text)
	}
	documents := slices.DeleteFunc(tree.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.DirectiveType || d.Body.Type() == ast.CommentType
	})
	switch len(documents) {
	case 0:
		return nil, errors.New("the file is empty; it needs at least name and url")
	case 1:
		return documents[0].Body, nil
	}
	return nil, errorAt(documents[1].Body.GetToken(), "a second YAML document; give each broker its own file")
}

// checkSpaces finds characters that look like spaces and that the parser would misread.
func checkSpaces(text string) error {
	const noBreakSpace = "\u00a0"
	if strings.HasPrefix(text, "{") { // JSON may be indented with tabs.
		return nil
	}
	for i, line := range strings.Split(text, "\n") {
		content := strings.TrimLeft(line, " \t")
		indent := strings.TrimSuffix(line, content)
		switch {
		case content == "" || content[0] == '#':
		case strings.Contains(indent, "\t"):
			return &lineError{i + 1, "the line is indented with a tab; YAML needs spaces"}
		case strings.HasPrefix(content, noBreakSpace), strings.Contains(content, ":"+noBreakSpace):
			return &lineError{i + 1, "the line has a no-break space, as web pages have; type a plain one"}
		}
	}
	return nil
}

func checkNesting(tokens token.Tokens) error {
	brackets := 0
	var columns []int // Where the enclosing blocks start.
	enterBlock := func(t *token.Token) {
		columns = slices.DeleteFunc(columns, func(column int) bool { return column >= t.Position.Column })
		columns = append(columns, t.Position.Column)
	}
	for _, t := range tokens {
		isKey := t.NextType() == token.MappingValueType
		switch {
		case isKey && len(t.Value) > maxKeyBytes:
			return errorAt(t, "unknown key")
		case t.Type == token.SequenceStartType, t.Type == token.MappingStartType:
			brackets++
		case t.Type == token.SequenceEndType, t.Type == token.MappingEndType:
			brackets = max(0, brackets-1)
		case t.Type == token.SequenceEntryType, t.Type == token.MappingKeyType, isKey && brackets == 0:
			enterBlock(t)
		}
		if brackets+len(columns) > maxDepth {
			return errorAt(t, fmt.Sprintf("nested more than %d levels deep", maxDepth))
		}
	}
	return nil
}

func syntaxError(err error, text string) error {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return errors.New("not valid YAML")
	}
	// What the parser puts in double quotes is a piece of the file.
	reason, _, _ := strings.Cut(syntax.GetMessage(), `"`)
	message := "not valid YAML: " + strings.TrimRight(reason, ": ")
	if strings.Contains(text, " *") || strings.Contains(text, "[].") {
		message += `; a value that starts with "*" or holds "[]" needs quotes`
	}
	return errorAt(syntax.GetToken(), message)
}
