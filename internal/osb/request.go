package osb

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
)

// Request is the body of a provision, update or bind, indexed for editing. It aliases the body.
type Request struct {
	Body           []byte
	ServiceID      string
	PlanID         string
	PreviousPlanID string
	// Parameters are the members of the parameters object, in order.
	Parameters []Value

	root     Value
	envelope []Value
	previous []Value
	room     [13]Value // Enough for the three lists of a typical request.
}

const (
	keyService     = "service_id"
	keyPlan        = "plan_id"
	keyParameters  = "parameters"
	keyPrevious    = "previous_values"
	keyMaintenance = "maintenance_info"
	keyContext     = "context"
)

var envelopeKeys = []string{keyService, keyPlan, keyParameters, keyPrevious, keyMaintenance, keyContext}

// ParseRequest indexes body. It fails with ErrTooDeep or ErrOpaque.
func ParseRequest(body []byte) (*Request, error) {
	r := &Request{Body: body}
	r.envelope, r.previous, r.Parameters = r.room[0:0:5], r.room[5:5:7], r.room[7:7:len(r.room)]
	var err error
	r.root, err = scanDocument(body, func(s *scanner) (Value, error) {
		return s.value(func(name string) error {
			switch name {
			case keyParameters:
				return s.child(name, s.collect(&r.Parameters), &r.envelope)
			case keyPrevious:
				return s.child(name, s.collect(&r.previous), &r.envelope)
			}
			return s.child(name, nil, &r.envelope)
		})
	})
	if err != nil {
		return nil, err
	}
	ok := r.root.IsObject() && !caseClash(r.envelope) && !caseClash(r.previous) &&
		objectOrNull(find(r.envelope, keyParameters)) && objectOrNull(find(r.envelope, keyPrevious)) &&
		readID(r.envelope, keyService, &r.ServiceID) && readID(r.envelope, keyPlan, &r.PlanID) &&
		readID(r.previous, keyPlan, &r.PreviousPlanID)
	if !ok {
		return nil, ErrOpaque
	}
	return r, nil
}

// ChangesMaintenance reports whether the request asks for another maintenance_info than it had.
func (r *Request) ChangesMaintenance() bool {
	wanted := find(r.envelope, keyMaintenance)
	return !wanted.IsNull() && !bytes.Equal(wanted.Raw, find(r.previous, keyMaintenance).Raw)
}

// Platform returns context.platform, or "".
func (r *Request) Platform() string {
	var context struct {
		Platform string `json:"platform"`
	}
	_ = json.Unmarshal(find(r.envelope, keyContext).Raw, &context) // Any other shape names no platform.
	return context.Platform
}

func find(members []Value, name string) Value {
	for _, m := range members {
		if m.Name == name {
			return m
		}
	}
	return Value{}
}

func objectOrNull(v Value) bool { return v.IsObject() || v.IsNull() }

func readID(members []Value, name string, id *string) bool {
	v := find(members, name)
	text, ok := v.Text()
	*id = text
	return ok || v.IsNull()
}

// caseClash reports whether a decoder that ignores case, as Go's does, would see other keys than we do.
func caseClash(members []Value) bool {
	fold := func(name string) string { return strings.ToLower(strings.ToUpper(name)) }
	plain := true
	for _, m := range members {
		plain = plain && !strings.ContainsFunc(m.Name, func(r rune) bool { return r > 'z' || 'A' <= r && r <= 'Z' })
	}
	if plain {
		return false
	}
	spelling := make(map[string]string, len(members))
	for _, key := range envelopeKeys {
		spelling[key] = key
	}
	for _, m := range members {
		if other, seen := spelling[fold(m.Name)]; seen && other != m.Name {
			return true
		}
		spelling[fold(m.Name)] = m.Name
	}
	return false
}

// RawParameters returns the bytes of the parameters field as they were sent, or nil.
func (r *Request) RawParameters() []byte { return find(r.envelope, keyParameters).Raw }
