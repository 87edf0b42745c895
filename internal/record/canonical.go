package record

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
)

// SameJSON reports whether two valid JSON texts are the same value: key order, whitespace, escapes
// and the spelling of numbers do not matter, and numbers of any size compare exactly.
func SameJSON(a, b []byte) bool { return bytes.Equal(appendCanonical(nil, a), appendCanonical(nil, b)) }

type canonicaliser struct {
	dec    jsontext.Decoder
	source bytes.Buffer
	// members holds those of the objects that are open.
	members []span
}

// span is where a member lies in the output.
type span struct{ start, end int32 }

const maxPooledMembers = 1 << 14

var canonicalisers = sync.Pool{New: func() any { return new(canonicaliser) }}

// appendCanonical appends the one spelling that all equal values share. It is part of the store
// format. RFC 8785 will not do, because it rounds numbers to float64.
func appendCanonical(dst, raw []byte) []byte {
	raw = bytes.TrimSpace(raw)
	if !(osb.Value{Raw: raw}).IsContainer() {
		return appendScalar(dst, raw)
	}
	defer osb.LockIfLarge(raw)()
	c, _ := canonicalisers.Get().(*canonicaliser)
	c.source = *bytes.NewBuffer(raw)
	c.dec.Reset(&c.source, jsontext.AllowDuplicateNames(true)) // Callers have validated raw.
	dst = c.appendValue(slices.Grow(dst, len(raw)+len(raw)/4))
	c.source = bytes.Buffer{}
	c.dec.Reset(&c.source)
	if cap(c.members) <= maxPooledMembers {
		canonicalisers.Put(c)
	}
	return dst
}

func (c *canonicaliser) appendValue(dst []byte) []byte {
	open := c.dec.PeekKind()
	if open != '{' && open != '[' {
		raw, _ := c.dec.ReadValue()
		return appendScalar(dst, raw)
	}
	_, _ = c.dec.ReadToken()
	dst = append(dst, byte(open))
	first := len(c.members)
	for next := c.dec.PeekKind(); next != '}' && next != ']' && next != 0; next = c.dec.PeekKind() {
		start := len(dst)
		dst = c.appendValue(dst)
		if open == '[' {
			dst = append(dst, ',')
			continue
		}
		dst = append(c.appendValue(append(dst, ':')), ',')
		if len(c.members) == cap(c.members) { // Doubling leaves less garbage than append's small steps.
			c.members = slices.Grow(c.members, len(c.members))
		}
		c.members = append(c.members, span{int32(start), int32(len(dst))}) //nolint:gosec // Values are far below 2 GiB.
	}
	sortMembers(dst, c.members[first:])
	c.members = c.members[:first]
	end, _ := c.dec.ReadToken()
	return append(dst, byte(end.Kind()))
}

// sortMembers orders the members that fill the end of text.
func sortMembers(text []byte, members []span) {
	compare := func(a, b span) int { return bytes.Compare(text[a.start:a.end], text[b.start:b.end]) }
	if slices.IsSortedFunc(members, compare) {
		return
	}
	tail := text[members[0].start:]
	slices.SortFunc(members, compare)
	sorted := slices.Grow(make([]byte, 0, 256), len(tail))
	for _, member := range members {
		sorted = append(sorted, text[member.start:member.end]...)
	}
	copy(tail, sorted)
}

func appendScalar(dst, raw []byte) []byte {
	switch kind := jsontext.Value(raw).Kind(); {
	case kind == '0':
		return appendNumber(dst, raw)
	case kind == '"' && bytes.IndexByte(raw, '\\') >= 0:
		text, _ := jsontext.AppendUnquote(nil, raw)
		dst, _ = jsontext.AppendQuote(dst, text)
		return dst
	}
	return append(dst, raw...)
}

// appendNumber writes significant digits and a power of ten: 1.50 and 15e-1 both become 15e-1.
func appendNumber(dst, raw []byte) []byte {
	mantissa := raw
	exponent := "0"
	if i := bytes.IndexAny(raw, "eE"); i >= 0 {
		mantissa = raw[:i]
		exponent = string(raw[i+1:])
	}
	mantissa, negative := bytes.CutPrefix(mantissa, []byte("-"))
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	digits := bytes.TrimLeft(append(append(make([]byte, 0, 32), whole...), fraction...), "0")
	significant := bytes.TrimRight(digits, "0")
	if len(significant) == 0 {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}
	dst = append(append(dst, significant...), 'e')
	shift := int64(len(digits) - len(significant) - len(fraction))
	if power, err := strconv.ParseInt(exponent, 10, 32); err == nil {
		return strconv.AppendInt(dst, power+shift, 10)
	}
	const maxExponentDigits = 100 // Parsing longer ones takes quadratic time; their spelling then counts.
	if len(exponent) > maxExponentDigits {
		return strconv.AppendInt(append(append(dst, exponent...), '+'), shift, 10)
	}
	power, _ := new(big.Int).SetString(exponent, 10)
	return power.Add(power, big.NewInt(shift)).Append(dst, 10)
}
