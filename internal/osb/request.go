package osb

import (
	"bytes"
	"slices"
	"strings"
)

// Request is the body of a provision, update or bind, indexed for editing. It aliases the body.
type Request struct {
	Body           []byte
	ServiceID      string
	PlanID         string
	PreviousPlanID string
	// Parameters are the members of the parameters object, in order. Their values are unchecked.
	Parameters []Value

	envelope, previous object
	room               [6]Value // Enough for the parameters of a typical request.
}

// field is a key that the protocol defines for a body, or for its previous_values.
type field int

const (
	fieldService field = iota
	fieldPlan
	fieldParameters
	fieldPrevious
	fieldMaintenance
	fieldContext
	fields
)

var fieldNames = [fields]string{"service_id", "plan_id", "parameters", "previous_values", "maintenance_info", "context"}

// object is a JSON object with the protocol's fields picked out.
type object struct {
	Value
	fields [fields]Value
	// lastEnd is where its last member ends, or 0 if it has none.
	lastEnd int
}

// read reports false if v is not an object, or if a broker could find other fields in it than we do:
// a repeated one, or one in another case, which Go's decoder ignores.
func (o *object) read(v Value) bool {
	o.Value = v
	s := newScanner(v)
	for s.next() {
		o.lastEnd = s.child.end
		f := slices.IndexFunc(fieldNames[:], func(name string) bool { return string(s.name) == name })
		if f < 0 && slices.ContainsFunc(fieldNames[:], func(name string) bool { return bytes.EqualFold(s.name, []byte(name)) }) {
			return false
		}
		if f >= 0 && o.fields[f].Raw != nil {
			return false
		}
		if f >= 0 {
			o.fields[f] = s.child
		}
	}
	return v.IsObject() && !s.failed
}

// ParseRequest indexes body, or fails with ErrOpaque. It does not look inside the parameters' values.
func ParseRequest(body []byte) (*Request, error) {
	r := &Request{Body: body}
	ok := r.envelope.read(whole(body)) && r.readPrevious() && r.readParameters() &&
		readID(r.envelope.fields[fieldService], &r.ServiceID) &&
		readID(r.envelope.fields[fieldPlan], &r.PlanID) &&
		readID(r.previous.fields[fieldPlan], &r.PreviousPlanID)
	if !ok {
		return nil, ErrOpaque
	}
	return r, nil
}

func (r *Request) readPrevious() bool {
	previous := r.envelope.fields[fieldPrevious]
	return previous.IsNull() || r.previous.read(previous)
}

func (r *Request) readParameters() bool {
	parameters := r.envelope.fields[fieldParameters]
	if !parameters.IsObject() {
		return parameters.IsNull()
	}
	var ok bool
	r.Parameters, ok = parameters.appendChildren(r.room[:0], MaxParameters)
	names := make([]string, 0, 16)
	for _, parameter := range r.Parameters {
		ok = ok && len(parameter.Name) <= maxNameBytes
		names = append(names, parameter.Name)
	}
	slices.Sort(names)
	return ok && len(slices.Compact(names)) == len(r.Parameters)
}

func readID(v Value, id *string) bool {
	text, ok := v.Text()
	*id = text
	return (ok && len(text) <= maxNameBytes) || v.IsNull()
}

// ParameterNames returns the names of the top-level parameters.
func (r *Request) ParameterNames() []string {
	names := make([]string, len(r.Parameters))
	for i, parameter := range r.Parameters {
		names[i] = parameter.Name
	}
	return names
}

// HasParameters reports whether the request has a parameters object, even an empty one.
func (r *Request) HasParameters() bool { return r.envelope.fields[fieldParameters].IsObject() }

// RawParameters returns the bytes of the parameters field as they were sent, or nil.
func (r *Request) RawParameters() []byte { return r.envelope.fields[fieldParameters].Raw }

// NamesMaintenance reports whether the request or its previous_values holds maintenance_info.
func (r *Request) NamesMaintenance() bool {
	return !r.envelope.fields[fieldMaintenance].IsNull() || !r.previous.fields[fieldMaintenance].IsNull()
}

// ChangesMaintenance reports whether the request asks for another maintenance_info than it had.
func (r *Request) ChangesMaintenance() bool {
	wanted := r.envelope.fields[fieldMaintenance]
	return !wanted.IsNull() && !bytes.Equal(wanted.Raw, r.previous.fields[fieldMaintenance].Raw)
}

// Context is what a request's context says about its caller. Either field may be empty.
type Context struct {
	Platform Platform
	// Name is NAMESPACE/NAME on Kubernetes, and ORG/SPACE/NAME on Cloud Foundry.
	Name string
}

// Context reads what it can of the request's context.
func (r *Request) Context() Context {
	var platform, organization, space, name Value
	for s := newScanner(r.envelope.fields[fieldContext]); s.next(); {
		switch string(s.name) {
		case "platform":
			platform = s.child
		case "organization_name":
			organization = s.child
		case "namespace", "space_name":
			space = s.child
		case "instance_name":
			name = s.child
		}
	}
	var context Context
	text, _ := platform.Text()
	context.Platform = Platform(text)
	if name.Raw == nil {
		return context
	}
	parts := make([]string, 0, 3)
	for _, part := range []Value{organization, space, name} {
		if text, _ := part.Text(); text != "" {
			parts = append(parts, Clip(text, maxNameBytes))
		}
	}
	context.Name = strings.Join(parts, "/")
	return context
}
