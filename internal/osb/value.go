package osb

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a caller may send.
const (
	MaxBodyBytes = 4 << 20
	MaxDepth     = 128
	// maxMembers bounds the memory that indexing one object or array can take.
	maxMembers = 1 << 16
)

var (
	// ErrTooDeep reports JSON that nests deeper than MaxDepth.
	ErrTooDeep = errors.New("JSON nests deeper than 128 levels")
	// ErrOpaque reports a body that a broker might read differently than this package does.
	ErrOpaque = errors.New("not a JSON object with unambiguous keys")
)

// Value is a valid JSON value and its place in the document that it was read from.
type Value struct {
	// Name is the unescaped member name; it is empty for an array item or a whole document.
	Name string
	// Raw aliases the document. It is nil for a value that is not there.
	Raw []byte
	// start is the offset of the member's name, or of the item; end is just past the value.
	start, end int
}

// IsObject reports whether v is a JSON object.
func (v Value) IsObject() bool { return len(v.Raw) > 0 && v.Raw[0] == '{' }

// IsArray reports whether v is a JSON array.
func (v Value) IsArray() bool { return len(v.Raw) > 0 && v.Raw[0] == '[' }

// IsNull reports whether v is null or not there.
func (v Value) IsNull() bool { return len(v.Raw) == 0 || v.Raw[0] == 'n' }

// Text returns the content of a JSON string, and false for any other value.
func (v Value) Text() (string, bool) {
	if len(v.Raw) == 0 || v.Raw[0] != '"' {
		return "", false
	}
	return unquote(v.Raw), true
}

func (v Value) offset() int { return v.end - len(v.Raw) }

// Document checks raw as it would a request body and returns it as a Value.
func Document(raw []byte) (Value, error) {
	s := newScanner(raw, 0)
	defer s.release()
	v, err := s.value(nil)
	return v, s.finish(err)
}

// Children returns the members of an object or the items of an array, in order.
// It reports false for other values, and for more children than can be indexed.
func (v Value) Children() ([]Value, bool) {
	if !v.IsObject() && !v.IsArray() {
		return nil, false
	}
	s := newScanner(v.Raw, v.offset())
	defer s.release()
	var children []Value
	_, err := s.value(s.collect(&children))
	return children, err == nil
}

// scanner reads one document in one pass and reports where its values lie.
type scanner struct {
	dec    jsontext.Decoder
	source bytes.Buffer
	doc    []byte
	base   int // The offset of doc in the document that it is part of.
	nameAt int // Where the child being visited starts.
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(doc []byte, base int) *scanner {
	s, _ := scanners.Get().(*scanner)
	s.reset(doc, base)
	return s
}

func (s *scanner) reset(doc []byte, base int) {
	// The decoder reads a bytes.Buffer in place.
	s.doc, s.base, s.source = doc, base, *bytes.NewBuffer(doc)
	s.dec.Reset(&s.source)
}

func (s *scanner) release() {
	s.reset(nil, 0)
	scanners.Put(s)
}

// finish maps the outcome of a whole document to this package's errors, which never quote input.
func (s *scanner) finish(err error) error {
	if err == nil {
		if _, err = s.dec.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	if errors.Is(err, ErrTooDeep) || TooDeep(s.doc) {
		return ErrTooDeep
	}
	return ErrOpaque
}

// visitor consumes the next child of an object or array.
type visitor func(name string) error

// next returns the offset of the next token.
func (s *scanner) next() int {
	at := int(s.dec.InputOffset())
	for at < len(s.doc) && (s.doc[at] <= ' ' || s.doc[at] == ',' || s.doc[at] == ':') {
		at++
	}
	return at
}

// value consumes the next value. For an object or array, visit consumes each child if it is not nil.
func (s *scanner) value(visit visitor) (Value, error) {
	kind := s.dec.PeekKind()
	start := s.next()
	var err error
	if visit != nil && (kind == '{' || kind == '[') {
		err = s.children(kind, visit)
	} else {
		err = s.skip(kind)
	}
	if err != nil {
		return Value{}, err
	}
	end := int(s.dec.InputOffset())
	return Value{Raw: s.doc[start:end:end], start: s.base + start, end: s.base + end}, nil
}

func (s *scanner) children(kind jsontext.Kind, visit visitor) error {
	if _, err := s.dec.ReadToken(); err != nil {
		return err
	}
	for next := s.dec.PeekKind(); next != '}' && next != ']'; next = s.dec.PeekKind() {
		name := ""
		if kind == '{' {
			quoted, err := s.dec.ReadValue()
			if err != nil {
				return err
			}
			name, s.nameAt = unquote(quoted), int(s.dec.InputOffset())-len(quoted)
		} else {
			s.nameAt = s.next()
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	_, err := s.dec.ReadToken()
	return err
}

// child consumes the value of the child that a visitor was called for, and appends it to list.
func (s *scanner) child(name string, visit visitor, list *[]Value) error {
	if len(*list) == maxMembers {
		return ErrOpaque
	}
	start := s.base + s.nameAt
	v, err := s.value(visit)
	v.Name, v.start = name, start
	*list = append(*list, v)
	return err
}

// collect returns a visitor that appends each child to list.
func (s *scanner) collect(list *[]Value) visitor {
	return func(name string) error { return s.child(name, nil, list) }
}

// skip validates the next value. It steps into the outer levels and takes the values inside them
// whole: those are mostly too short to nest too deeply, which spares a second look at their bytes.
func (s *scanner) skip(kind jsontext.Kind) error {
	const steppedLevels = 3
	depth := s.dec.StackDepth()
	if depth >= steppedLevels || kind != '{' && kind != '[' {
		raw, err := s.dec.ReadValue()
		if err == nil && raw[0] != '"' && tooDeep(raw, depth) {
			return ErrTooDeep
		}
		return err
	}
	_, err := s.dec.ReadToken()
	for err == nil {
		if kind = s.dec.PeekKind(); kind == '}' || kind == ']' {
			_, err = s.dec.ReadToken()
			break
		}
		err = s.skip(kind)
	}
	return err
}

// tooDeep reports whether raw, found at the given depth, passes MaxDepth. raw need not be valid.
func tooDeep(raw []byte, depth int) bool {
	if depth+len(raw) <= MaxDepth || depth+bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) <= MaxDepth {
		return false
	}
	for i := 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			for i++; i < len(raw) && raw[i] != '"'; i++ {
				if raw[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// TooDeep reports whether a body is JSON that nests deeper than MaxDepth.
func TooDeep(body []byte) bool {
	v := Value{Raw: bytes.TrimLeft(body, " \t\r\n")}
	return (v.IsObject() || v.IsArray()) && tooDeep(body, 0)
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // The decoder has validated it.
	return string(text)
}

// Clip bounds text that a caller chose, for a log or a message.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
