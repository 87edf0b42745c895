package osb

import (
	"cmp"
	"iter"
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
	kept := 0
	last := -1
	for i := range members {
		if !gone(i) {
			if last+1 < i {
				*e = append(*e, edit{start: members[last+1].start, end: members[i].start})
			}
			kept++
			last = i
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
	// PlanID and PreviousPlanID are set to these values, unless they are empty.
	PlanID, PreviousPlanID string
}

// EditEnvelope adds the changes in to. It is the last change to a request's edits, and makes them ready to apply.
func (e *Edits) EditEnvelope(r *Request, to Envelope) {
	envelope := r.envelope
	previous := r.previous
	if to.PlanID != "" {
		e.set(&envelope, envelope.fields[fieldPlan], "plan_id", quote(to.PlanID))
	}
	switch {
	case to.PreviousPlanID == "":
	case previous.IsObject():
		e.set(&previous, previous.fields[fieldPlan], "plan_id", quote(to.PreviousPlanID))
	default:
		e.set(&envelope, envelope.fields[fieldPrevious], "previous_values", `{"plan_id":`+quote(to.PreviousPlanID)+`}`)
	}
	e.sort()
}

// set replaces the value of the member old or, if that is not there, appends the member to o.
func (e *Edits) set(o *object, old Value, name, value string) {
	switch {
	case old.Raw != nil:
		*e = append(*e, edit{old.offset(), old.end, value})
	case o.lastEnd == 0:
		o.lastEnd = o.offset() + 1
		*e = append(*e, edit{o.lastEnd, o.lastEnd, `"` + name + `":` + value})
	default:
		*e = append(*e, edit{o.lastEnd, o.lastEnd, `,"` + name + `":` + value})
	}
}

func (e Edits) sort() {
	slices.SortStableFunc(e, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
}

// Size returns the length of a document of n bytes after the edits.
func (e Edits) Size(n int) int {
	for _, x := range e {
		n += len(x.text) - (x.end - x.start)
	}
	return n
}

// Apply returns the edited document.
func (e Edits) Apply(document []byte) []byte { return e.apply(document, 0) }

// ApplyWithin returns v after the edits, all of which must lie inside it.
func (e Edits) ApplyWithin(v Value) []byte {
	e.sort()
	return e.apply(v.Raw, v.offset())
}

func (e Edits) apply(src []byte, base int) []byte {
	edited := make([]byte, 0, e.Size(len(src)))
	for kept, added := range e.pieces(src, base) {
		edited = append(append(edited, kept...), added...)
	}
	return edited
}

// Pieces yields the edited document without copying it: each run of bytes that stays, and the text that follows.
func (e Edits) Pieces(document []byte) iter.Seq2[[]byte, string] { return e.pieces(document, 0) }

func (e Edits) pieces(src []byte, base int) iter.Seq2[[]byte, string] {
	return func(yield func([]byte, string) bool) {
		at := 0
		for _, x := range e {
			if !yield(src[at:x.start-base], x.text) {
				return
			}
			at = x.end - base
		}
		yield(src[at:], "")
	}
}

func quote(text string) string {
	var scratch [64]byte
	quoted, _ := jsontext.AppendQuote(scratch[:0], text) // Invalid UTF-8 is replaced, which is all it can be.
	return string(quoted)
}
