package osb

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a caller may send.
const (
	MaxBodyBytes = 4 << 20
	// MaxDepth holds for the values that are read, counted from the top of the body.
	MaxDepth = 128
	// MaxParameters is the most top-level parameters that a body can have and still be read.
	MaxParameters = 1024
	// maxNameBytes bounds a top-level parameter's name, which records hold as it is.
	maxNameBytes = 256
	// parameterDepth is how deep a top-level parameter lies in a body.
	parameterDepth = 2
)

var (
	// ErrTooDeep reports JSON that nests deeper than MaxDepth.
	ErrTooDeep = errors.New("JSON nests deeper than 128 levels")
	// ErrOpaque reports a body that a broker might read differently than this package does.
	ErrOpaque = errors.New("not a JSON object with unambiguous keys")
)

const whitespace = " \t\r\n"

// Value is a JSON value and its place in the document that it was read from.
// It is known to be valid only if it, or what it lies in, has passed Check or Document.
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

// IsContainer reports whether v is an object or an array.
func (v Value) IsContainer() bool { return v.IsObject() || v.IsArray() }

// IsNull reports whether v is null or not there.
func (v Value) IsNull() bool { return len(v.Raw) == 0 || string(v.Raw) == "null" }

// Text returns the content of a valid JSON string, and false for anything else.
func (v Value) Text() (string, bool) {
	if len(v.Raw) == 0 {
		return "", false
	}
	if plainStringLength(v.Raw) == len(v.Raw) {
		return string(v.Raw[1 : len(v.Raw)-1]), true
	}
	text, err := jsontext.AppendUnquote(nil, v.Raw)
	if err != nil {
		return "", false
	}
	return string(text), true
}

func (v Value) offset() int { return v.end - len(v.Raw) }

// whole returns a document as a Value, unchecked.
func whole(document []byte) Value {
	trimmed := bytes.TrimRight(document, whitespace)
	raw := bytes.TrimLeft(trimmed, whitespace)
	return Value{Raw: raw, start: len(trimmed) - len(raw), end: len(trimmed)}
}

// Document reads a whole JSON document strictly. It fails with ErrOpaque or ErrTooDeep.
func Document(raw []byte) (Value, error) {
	if err := check(raw, 0); err != nil {
		return Value{}, err
	}
	return whole(raw), nil
}

// Check reads a parameter's value strictly: it must be valid, repeat no key, and not nest too deeply.
// It fails with ErrOpaque or ErrTooDeep.
func Check(raw []byte) error { return check(raw, parameterDepth) }

func check(raw []byte, depth int) error {
	if len(raw) > 0 && plainStringLength(raw) == len(raw) {
		return nil
	}
	defer LockIfLarge(raw)()
	switch {
	case tooDeep(raw, depth):
		return ErrTooDeep
	case !jsontext.Value(raw).IsValid():
		return ErrOpaque
	}
	return nil
}

var readingLarge sync.Mutex

// LockIfLarge waits, if a value is large, until no other large one is being read strictly. That can take
// ten times its size, which no request's budget covers.
func LockIfLarge(raw []byte) (unlock func()) {
	const large = 256 << 10
	if len(raw) < large {
		return func() {}
	}
	readingLarge.Lock()
	return readingLarge.Unlock
}

// OnlyValid returns the values that pass Check.
func OnlyValid(values []Value) []Value {
	return slices.DeleteFunc(slices.Clone(values), func(v Value) bool { return Check(v.Raw) != nil })
}

// Children returns the members of an object or the items of an array, in order.
// It reports false for other values, and for more than MaxParameters children.
func (v Value) Children() ([]Value, bool) { return v.ChildrenUpTo(MaxParameters) }

// ChildrenUpTo is Children, but gives up as soon as there are more than limit.
func (v Value) ChildrenUpTo(limit int) ([]Value, bool) { return v.appendChildren(nil, limit) }

func (v Value) appendChildren(children []Value, limit int) ([]Value, bool) {
	s := newScanner(v)
	for s.next() {
		if len(children) >= limit {
			return nil, false
		}
		children = append(children, s.child)
		children[len(children)-1].Name = string(s.name)
	}
	if s.failed {
		return nil, false
	}
	return children, true
}

// Member returns the first member of an object that has this name, or the zero Value.
func (v Value) Member(name string) Value {
	for s := newScanner(v); v.IsObject() && s.next(); {
		if string(s.name) == name {
			s.child.Name = name
			return s.child
		}
	}
	return Value{}
}

// tooDeep reports whether raw, found at the given depth, passes MaxDepth. raw need not be valid.
func tooDeep(raw []byte, depth int) bool {
	if depth+bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) <= MaxDepth {
		return false
	}
	for i := 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			length := valueLength(raw[i:])
			if length == 0 {
				return false // It is cut short, which makes it invalid.
			}
			i += length - 1
		case '{', '[':
			depth++
			if depth > MaxDepth {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// Clip bounds text that a caller chose, for a log or a message.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
