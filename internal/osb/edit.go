package osb

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Edits is a set of changes to one document that leaves every other byte as it is.
// The zero value changes nothing.
type Edits []edit

// edit replaces the bytes from start to end with text.
type edit struct {
	start, end int
	text       string
}

// Remove cuts the members for which gone is true out of the object that holds exactly these members,
// along with the commas that would be left over. It returns how many members remain.
func (e *Edits) Remove(members []Value, gone func(i int) bool) int {
	kept, last := 0, -1
	for i := range members {
		if !gone(i) {
			if last+1 < i {
				*e = append(*e, edit{start: members[last+1].start, end: members[i].start})
			}
			kept, last = kept+1, i
		}
	}
	if last+1 < len(members) {
		start := members[0].start
		if last >= 0 {
			start = members[last].end
		}
		*e = append(*e, edit{start: start, end: members[len(members)-1].end})
	}
	return kept
}

// Envelope says how to change the top level of a request.
type Envelope struct {
	DropParameters bool
	// PlanID and PreviousPlanID are set to these values, unless they are empty.
	PlanID, PreviousPlanID string
}

// EditEnvelope adds the changes in to. It may be called once for a set of edits.
func (e *Edits) EditEnvelope(r *Request, to Envelope) {
	kept := len(r.envelope)
	if to.DropParameters {
		kept = e.Remove(r.envelope, func(i int) bool { return r.envelope[i].Name == keyParameters })
	}
	if to.PlanID != "" {
		kept = e.set(r.root, r.envelope, kept, keyPlan, quote(to.PlanID))
	}
	if to.PreviousPlanID == "" {
		return
	}
	if previous := find(r.envelope, keyPrevious); previous.IsObject() {
		e.set(previous, r.previous, len(r.previous), keyPlan, quote(to.PreviousPlanID))
	} else {
		e.set(r.root, r.envelope, kept, keyPrevious, `{"plan_id":`+quote(to.PreviousPlanID)+`}`)
	}
}

// set replaces a member's value or appends the member, and returns the new number of members.
func (e *Edits) set(object Value, members []Value, count int, name, value string) int {
	if old := find(members, name); old.Raw != nil {
		*e = append(*e, edit{old.offset(), old.end, value})
		return count
	}
	at, open := object.offset()+1, `"`
	if len(members) > 0 {
		at = members[len(members)-1].end
	}
	if count > 0 {
		open = `,"`
	}
	*e = append(*e, edit{at, at, open + name + `":` + value})
	return count + 1
}

// Size returns the length of a document of n bytes after the edits.
func (e Edits) Size(n int) int {
	for _, x := range e {
		n += len(x.text) - (x.end - x.start)
	}
	return n
}

// Apply appends the edited document to dst.
func (e Edits) Apply(dst, document []byte) []byte { return e.apply(dst, document, 0) }

// ApplyWithin returns v after the edits, all of which must lie inside it.
func (e Edits) ApplyWithin(v Value) []byte { return e.apply(nil, v.Raw, v.offset()) }

func (e Edits) apply(dst, src []byte, base int) []byte {
	slices.SortStableFunc(e, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	at := 0
	for _, x := range e {
		dst = append(append(dst, src[at:x.start-base]...), x.text...)
		at = x.end - base
	}
	return append(dst, src[at:]...)
}

func quote(text string) string {
	var scratch [64]byte
	quoted, _ := jsontext.AppendQuote(scratch[:0], text) // Invalid UTF-8 is replaced, which is all it can be.
	return string(quoted)
}
