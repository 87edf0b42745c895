package osb

import (
	"bytes"
	"unsafe"

	"github.com/bytedance/sonic/ast"
	"github.com/go-json-experiment/json/jsontext"
)

// scanner steps through the children of one object or array. It reads their names and the
// punctuation between them strictly, but only finds the end of each value.
//
// That is enough to edit safely. On valid JSON the end is the true one, and it depends on no later
// byte. So a value that is invalid stays invalid, whatever is cut out around it.
type scanner struct {
	parent Value
	at     int
	closer byte
	// name is the current child's unescaped name. It may alias the document.
	name []byte
	// child is the current child, without its Name.
	child Value
	// failed is true if the parent is not well formed.
	failed bool
}

func newScanner(parent Value) scanner {
	s := scanner{parent: parent, at: 1, closer: '}', failed: !parent.IsContainer()}
	if parent.IsArray() {
		s.closer = ']'
	}
	return s
}

// next moves to the next child. It reports false at the parent's end, or if it has failed.
func (s *scanner) next() bool {
	if s.failed {
		return false
	}
	if s.take(s.closer) {
		s.failed = s.at != len(s.parent.Raw)
		return false
	}
	isFirst := s.child.Raw == nil
	separated := isFirst || s.take(',')
	s.failed = !separated || !s.readChild()
	return !s.failed
}

func (s *scanner) readChild() bool {
	s.skipSpace()
	start := s.at
	if s.parent.IsObject() && (!s.readName() || !s.take(':')) {
		return false
	}
	s.skipSpace()
	length := valueLength(s.parent.Raw[s.at:])
	end := s.at + length
	base := s.parent.offset()
	s.child = Value{Raw: s.parent.Raw[s.at:end:end], start: base + start, end: base + end}
	s.at = end
	return length > 0
}

func (s *scanner) readName() bool {
	rest := s.parent.Raw[s.at:]
	length := plainStringLength(rest)
	if length > 0 {
		s.name = rest[1 : length-1]
		s.at += length
		return true
	}
	length = valueLength(rest)
	name, err := jsontext.AppendUnquote(nil, rest[:length])
	s.name = name
	s.at += length
	return err == nil
}

func (s *scanner) skipSpace() {
	for s.at < len(s.parent.Raw) && isSpace(s.parent.Raw[s.at]) {
		s.at++
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// take consumes c if it is the next byte after any whitespace.
func (s *scanner) take(c byte) bool {
	s.skipSpace()
	if s.at == len(s.parent.Raw) || s.parent.Raw[s.at] != c {
		return false
	}
	s.at++
	return true
}

// plainStringLength returns the length of the short ASCII string without escapes that text starts
// with, quotes included, or 0. Nearly all names and ids are such, and need no further check.
func plainStringLength(text []byte) int {
	const short = 64
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	for i, c := range text[1:min(len(text), short)] {
		if c == '"' {
			return i + 2
		}
		if c < ' ' || c > '~' || c == '\\' {
			break
		}
	}
	return 0
}

// valueLength returns the length of the value that text starts with, or 0. It validates nothing.
func valueLength(text []byte) int {
	if length := plainStringLength(text); length > 0 || len(text) == 0 {
		return length
	}
	if text[0] != '"' && text[0] != '{' && text[0] != '[' {
		return max(0, bytes.IndexAny(text, ",]}"+whitespace))
	}
	searcher := ast.NewSearcher(unsafe.String(&text[0], len(text))) //nolint:gosec // The string does not outlive the call.
	searcher.ValidateJSON = false
	node, err := searcher.GetByPath()
	if err != nil {
		return 0
	}
	raw, _ := node.Raw() // A node that was only skipped has its text.
	return len(raw)
}
