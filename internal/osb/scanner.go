package osb

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// scanner reads one document in one pass and reports where its values lie.
type scanner struct {
	dec    jsontext.Decoder
	source bytes.Buffer
	doc    []byte
	base   int // The offset of doc in the document that it is part of.
	nameAt int // Where the child being visited starts.
	mode   mode
	keys   keySet
}

type mode uint8

const (
	// plain leaves repeated keys to the decoder.
	plain mode = iota
	// wide finds them itself, since the decoder allocates for each key of a large object.
	wide
	// checked is part of a document that has been read before.
	checked
)

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(doc []byte, base int, m mode) *scanner {
	s, _ := scanners.Get().(*scanner)
	s.reset(doc, base, m)
	return s
}

func (s *scanner) reset(doc []byte, base int, m mode) {
	// The decoder reads a bytes.Buffer in place.
	s.doc, s.base, s.mode, s.source, s.keys.hashes = doc, base, m, *bytes.NewBuffer(doc), s.keys.hashes[:0]
	s.dec.Reset(&s.source, jsontext.AllowDuplicateNames(m != plain))
}

func (s *scanner) release() {
	if s.reset(nil, 0, plain); cap(s.keys.hashes) <= maxMembers {
		scanners.Put(s)
	}
}

// scanDocument reads a whole document. Its errors are this package's, which never quote input.
func scanDocument(doc []byte, read func(*scanner) (Value, error)) (Value, error) {
	// Only speed depends on this guess at how many keys an object has.
	const manyKeys = 16
	m := plain
	if sample := doc[len(doc)/2:][:min(len(doc)/2, 4096)]; bytes.Count(sample, []byte(":")) > manyKeys*(1+bytes.Count(sample, []byte("{"))) {
		m = wide
	}
	return scanIn(m, doc, read)
}

func scanIn(m mode, doc []byte, read func(*scanner) (Value, error)) (Value, error) {
	s := newScanner(doc, 0, m)
	defer s.release()
	switch root, err := read(s); {
	case err == nil && len(bytes.TrimLeft(doc[root.end:], whitespace)) == 0:
		return root, nil
	case errors.Is(err, ErrTooDeep) || TooDeep(doc):
		return Value{}, ErrTooDeep
	}
	return Value{}, ErrOpaque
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
	start := s.next()
	if err := s.consume(s.dec.PeekKind(), visit); err != nil {
		return Value{}, err
	}
	end := int(s.dec.InputOffset())
	return Value{Raw: s.doc[start:end:end], start: s.base + start, end: s.base + end}, nil
}

// consume steps into the outer levels and takes the values inside them whole: those are mostly too
// short to nest too deeply, which spares a second look at their bytes.
func (s *scanner) consume(kind jsontext.Kind, visit visitor) error {
	const outerLevels = 3
	depth := s.dec.StackDepth()
	switch {
	case kind != '{' && kind != '[', visit == nil && s.mode == checked:
		_, err := s.dec.ReadValue()
		return err
	case depth == MaxDepth:
		return ErrTooDeep
	case visit != nil, s.mode == wide, depth < outerLevels:
		return s.children(kind, visit)
	}
	raw, err := s.dec.ReadValue()
	if err == nil && tooDeep(raw, depth) {
		return ErrTooDeep
	}
	return err
}

func (s *scanner) children(kind jsontext.Kind, visit visitor) error {
	_, err := s.dec.ReadToken()
	firstKey := len(s.keys.hashes)
	for next := s.dec.PeekKind(); err == nil && next != '}' && next != ']'; next = s.dec.PeekKind() {
		var key []byte
		if visit != nil {
			s.nameAt = s.next()
		}
		if kind == '{' {
			if key, err = s.dec.ReadValue(); err != nil {
				return err
			}
			if key = unquote(key); s.mode == wide {
				s.keys.add(key)
			}
		}
		if visit != nil {
			err = visit(string(key))
		} else {
			err = s.consume(s.dec.PeekKind(), nil)
		}
	}
	if err != nil {
		return err
	}
	if s.keys.repeatsFrom(firstKey) {
		return ErrOpaque
	}
	_, err = s.dec.ReadToken()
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

func (s *scanner) whole() (Value, error) { return s.value(nil) }
