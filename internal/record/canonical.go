package record

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// SameJSON reports whether two valid JSON texts are the same value: key order, whitespace, escapes
// and the spelling of numbers do not matter, and numbers of any size compare exactly.
func SameJSON(a, b []byte) bool { return bytes.Equal(appendCanonical(nil, a), appendCanonical(nil, b)) }

type canonicaliser struct {
	dec    jsontext.Decoder
	source bytes.Buffer
}

var canonicalisers = sync.Pool{New: func() any { return new(canonicaliser) }}

// appendCanonical appends the one spelling that all equal values share. It is part of the store
// format. RFC 8785 will not do, because it rounds numbers to float64.
func appendCanonical(dst, raw []byte) []byte {
	if raw = bytes.TrimSpace(raw); len(raw) == 0 || raw[0] != '{' && raw[0] != '[' {
		return appendScalar(dst, raw)
	}
	c, _ := canonicalisers.Get().(*canonicaliser)
	c.source = *bytes.NewBuffer(raw)
	c.dec.Reset(&c.source, jsontext.AllowDuplicateNames(true)) // Callers have validated raw.
	dst = c.appendValue(dst)
	c.source = bytes.Buffer{}
	c.dec.Reset(&c.source)
	canonicalisers.Put(c)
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
	starts := make([]int, 0, 8)
	for next := c.dec.PeekKind(); next != '}' && next != ']' && next != 0; next = c.dec.PeekKind() {
		if open == '{' {
			starts = append(starts, len(dst))
			dst = append(c.appendValue(dst), ':')
		}
		dst = append(c.appendValue(dst), ',')
	}
	sortMembers(dst, starts)
	end, _ := c.dec.ReadToken()
	return append(dst, byte(end.Kind()))
}

// sortMembers orders the members that begin at starts and fill the rest of text.
func sortMembers(text []byte, starts []int) {
	members := make([][]byte, 0, 8)
	for i, start := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1]
		}
		members = append(members, text[start:end])
	}
	if !slices.IsSortedFunc(members, bytes.Compare) {
		slices.SortFunc(members, bytes.Compare)
		copy(text[starts[0]:], bytes.Join(members, nil))
	}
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
	mantissa, exponent := raw, "0"
	if i := bytes.IndexAny(raw, "eE"); i >= 0 {
		mantissa, exponent = raw[:i], string(raw[i+1:])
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
