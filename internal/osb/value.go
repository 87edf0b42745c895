package osb

import (
	"bytes"
	"errors"
	"strings"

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

const whitespace = " \t\r\n"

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
	return string(unquote(v.Raw)), true
}

func (v Value) offset() int { return v.end - len(v.Raw) }

// Document checks raw as it would a request body and returns it as a Value.
func Document(raw []byte) (Value, error) { return scanDocument(raw, (*scanner).whole) }

// Children returns the members of an object or the items of an array, in order.
// It reports false for other values, and for more children than can be indexed.
func (v Value) Children() ([]Value, bool) { return v.ChildrenUpTo(maxMembers) }

// ChildrenUpTo is Children, but gives up as soon as there are more than limit.
func (v Value) ChildrenUpTo(limit int) ([]Value, bool) {
	if !v.IsObject() && !v.IsArray() {
		return nil, false
	}
	s := newScanner(v.Raw, v.offset(), checked)
	defer s.release()
	children := make([]Value, 0, 4)
	_, err := s.value(func(name string) error {
		if len(children) >= limit {
			return ErrOpaque
		}
		return s.child(name, nil, &children)
	})
	if err != nil {
		return nil, false
	}
	return children, true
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
	v := Value{Raw: bytes.TrimLeft(body, whitespace)}
	return (v.IsObject() || v.IsArray()) && tooDeep(body, 0)
}

// unquote returns the content of a valid JSON string. It may alias quoted.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// Clip bounds text that a caller chose, for a log or a message.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
