package record

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"time"
)

// ErrDamaged reports stored bytes that are not a record.
var ErrDamaged = errors.New("the record is damaged")

// Flags of a stored value, above the two bits of its certainty.
const (
	certaintyBits = 3
	hasSpelling   = 4
	isDisputed    = 8
	wasLeftOut    = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns the stored form: varints and length-prefixed strings, then a CRC-32C.
// Every update decodes a record, which is why it is not JSON.
func (r *Record) Encode() []byte {
	e := encoder(make([]byte, 0, 512))
	e.text(r.Service)
	e.time(r.Updated)
	e.state(r.State)
	e.count(len(r.Pending), false)
	for _, op := range r.Pending {
		e = binary.AppendUvarint(e, op.ID)
		e.text(string(op.Stage))
		e.time(op.Started)
		e.count(0, op.Deletes)
		e = append(e, op.Token[:]...)
		e.state(op.After)
	}
	if r.Name != "" || r.Prefix != "" { // Format 1 ends before these.
		e.text(r.Name)
		e.text(r.Prefix)
	}
	return binary.LittleEndian.AppendUint32(e, crc32.Checksum(e, castagnoli))
}

type encoder []byte

// count writes a number with a flag in its lowest bit.
func (e *encoder) count(n int, flag bool) {
	n *= 2
	if flag {
		n++
	}
	*e = binary.AppendUvarint(*e, uint64(max(n, 0)))
}

func (e *encoder) text(s string) { *e = append(binary.AppendUvarint(*e, uint64(len(s))), s...) }

func (e *encoder) time(t time.Time) { *e = binary.AppendUvarint(*e, uint64(max(t.UnixMilli(), 0))) }

func (e *encoder) state(s State) {
	e.text(s.Plan)
	e.set(s.Parameters)
}

func (e *encoder) set(s Set) {
	e.count(len(s.Values), s.Complete)
	for i := range s.Values {
		v := &s.Values[i]
		e.text(v.Name)
		flags := byte(v.Certainty)
		if v.Spelling != (Fingerprint{}) {
			flags |= hasSpelling
		}
		if v.Disputed {
			flags |= isDisputed
		}
		if v.WasLeftOut() {
			flags |= wasLeftOut
		}
		*e = append(*e, flags)
		if v.HasFingerprint() {
			*e = append(*e, v.Fingerprint[:]...)
		}
		if flags&hasSpelling != 0 {
			*e = append(*e, v.Spelling[:]...)
		}
		if v.WasLeftOut() {
			*e = append(*e, v.LeftOut[:]...)
		}
		e.set(v.Inside)
	}
}

// Decode reads the stored form. It does not keep data.
func Decode(data []byte) (*Record, error) {
	end := len(data) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return nil, ErrDamaged
	}
	d := decoder{data: data[:end], copied: string(data[:end])}
	r := &Record{Identity: Identity{Service: d.text()}, Updated: d.time(), State: d.state()}
	pending, _ := d.count()
	for range pending {
		op := Operation{ID: d.number(), Stage: Stage(d.text()), Started: d.time()}
		_, op.Deletes = d.count()
		op.Token = d.fingerprint()
		op.After = d.state()
		r.Pending = append(r.Pending, op)
	}
	if d.at < end {
		r.Name = d.text()
		r.Prefix = d.text()
	}
	if d.failed || d.at != end {
		return nil, ErrDamaged
	}
	return r, nil
}

type decoder struct {
	data   []byte
	copied string // data again; the record's strings are slices of it.
	at     int
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data[d.at:])
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.at += size
	return n
}

// length checks that n more bytes can follow.
func (d *decoder) length(n uint64) int {
	if n > math.MaxInt32 || int(n) > len(d.data)-d.at {
		d.failed = true
		return 0
	}
	return int(n)
}

func (d *decoder) take(n uint64) string {
	start := d.at
	d.at += d.length(n)
	return d.copied[start:d.at]
}

func (d *decoder) count() (int, bool) {
	n := d.number()
	return d.length(n / 2), n%2 == 1
}

func (d *decoder) text() string { return d.take(d.number()) }

func (d *decoder) fingerprint() (p Fingerprint) {
	copy(p[:], d.take(uint64(len(p))))
	return p
}

func (d *decoder) time() time.Time {
	if millis := d.number(); millis != 0 && millis <= math.MaxInt64 {
		return time.UnixMilli(int64(millis)).UTC()
	}
	return time.Time{}
}

func (d *decoder) state() State { return State{Plan: d.text(), Parameters: d.set()} }

func (d *decoder) set() Set {
	n, complete := d.count()
	if n == 0 || d.failed {
		return Set{Complete: complete}
	}
	values := make([]Value, n)
	for i := range values {
		v := &values[i]
		v.Name = d.text()
		flags := d.number()
		v.Certainty = Certainty(flags & certaintyBits)
		v.Disputed = flags&isDisputed != 0
		if v.HasFingerprint() {
			v.Fingerprint = d.fingerprint()
		}
		if flags&hasSpelling != 0 {
			v.Spelling = d.fingerprint()
		}
		if flags&wasLeftOut != 0 {
			v.LeftOut = d.fingerprint()
		}
		v.Inside = d.set()
	}
	return Set{values, complete}
}

// Valid reports whether a record from outside, such as an import, keeps the rules of this package.
func (r *Record) Valid() bool {
	invalid := func(op Operation) bool {
		return !op.After.Parameters.valid() || !slices.Contains([]Stage{Sent, Lost, Running}, op.Stage)
	}
	return r != nil && r.State.Parameters.valid() && !slices.ContainsFunc(r.Pending, invalid)
}

func (s Set) valid() bool {
	return slices.IsSortedFunc(s.Values, byName) && !slices.ContainsFunc(s.Values, func(v Value) bool {
		return v.HasFingerprint() == (v.Fingerprint == Fingerprint{}) || !v.Inside.valid()
	})
}
