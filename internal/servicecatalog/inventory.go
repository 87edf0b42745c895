package servicecatalog

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/record"
)

// Inventory is what a platform's listing says that the broker has accepted, ready to be adopted.
type Inventory struct {
	Entries []*Entry
	Skipped []Remark
	// OtherObjects counts the objects that are neither instances nor Secrets.
	OtherObjects int

	byID  map[string]*Entry
	lines int
}

// Entry is one instance of an Inventory.
type Entry struct {
	// Name is NAMESPACE/NAME, or the id if the instance has no name.
	Name, InstanceID string
	Claim            record.Claim
	// Redacted counts the values from Secrets that are not proven.
	Redacted int

	secret *secretProof
	// contested is true if another entry has the same id, and says something else.
	contested bool
}

// secretProof is what it takes to prove an entry's values from Secrets, which may come later in the input.
type secretProof struct {
	namespace, checksum string
	sources             []ParameterSource
}

// Remark says something about one instance.
type Remark struct {
	Instance string `json:"instance"`
	Reason   string `json:"reason"`
}

// ReadInventory reads ServiceInstances with any Secrets that they refer to, or plain JSON lines.
func ReadInventory(input io.Reader) (*Inventory, error) {
	v := &Inventory{byID: map[string]*Entry{}}
	reader := Reader{Instance: v.addInstance, Plain: v.addLine, Secrets: Secrets{}}
	if err := reader.Read(input); err != nil {
		return nil, err
	}
	v.OtherObjects = reader.Others
	v.Entries = slices.DeleteFunc(v.Entries, func(e *Entry) bool { return e.contested })
	for _, entry := range v.Entries {
		entry.proveSecrets(reader.Secrets)
	}
	return v, reader.CheckFound()
}

func (v *Inventory) add(entry *Entry) {
	entry.Claim.Parameters = compact(entry.Claim.Parameters)
	first := v.byID[entry.InstanceID]
	if first == nil {
		v.byID[entry.InstanceID] = entry
		v.Entries = append(v.Entries, entry)
		return
	}
	v.Skipped = append(v.Skipped, Remark{entry.Name, "it has the same id as " + first.Name})
	if !first.contested && !reflect.DeepEqual(first.Claim, entry.Claim) {
		first.contested = true
		v.Skipped = append(v.Skipped, Remark{first.Name, "another has the same id and other values, and either may be right"})
	}
}

func (v *Inventory) addInstance(i *Instance) error {
	if reason := i.whyNotAdoptable(); reason != "" {
		v.Skipped = append(v.Skipped, Remark{i.Name(), reason})
		return nil
	}
	entry := &Entry{Name: i.Name(), InstanceID: i.Spec.ExternalID, Claim: i.AcceptedClaim(nil)}
	entry.Redacted = len(entry.Claim.Unknown)
	sending := i.Status.InProgress
	// An update that is being retried may have landed, so what it changes is not known.
	if sending != nil && sending.ID() != entry.Claim.Plan {
		entry.Claim.Plan = ""
	}
	if sending != nil && sending.Checksum != i.Status.Accepted.Checksum {
		entry.Claim.Unknown = append(entry.Claim.Unknown, ChangedNames(entry.Claim.Parameters, sending.Parameters)...)
		entry.Claim.Complete = false
	} else if entry.Redacted > 0 {
		entry.secret = &secretProof{i.Metadata.Namespace, i.Status.Accepted.Checksum, i.Spec.ParametersFrom}
	}
	v.add(entry)
	return nil
}

func (i *Instance) whyNotAdoptable() string {
	switch {
	case i.Spec.ExternalID == "":
		return "it has no spec.externalID; use the output of kubectl get, not the manifest"
	case i.Status.Accepted.ID() == "":
		return "the broker has accepted nothing yet (no plan in status.externalProperties)"
	case i.Metadata.DeletionTimestamp != "":
		return "it is being deleted"
	case i.Status.AsyncOpInProgress:
		return "an operation is in progress; adopt it when that has ended"
	}
	return ""
}

func (e *Entry) proveSecrets(secrets Secrets) {
	if e.secret == nil {
		return
	}
	if current, found := secrets.merge(e.secret.namespace, e.secret.sources, nil); found {
		accepted := Properties{Parameters: e.Claim.Parameters, Checksum: e.secret.checksum}
		proven := accepted.Claim(current)
		e.Claim.Parameters = proven.Parameters
		e.Claim.Unknown = proven.Unknown
		e.Redacted = len(proven.Unknown)
	}
	e.secret = nil
}

// addLine reads an instance of a platform other than Service Catalog.
func (v *Inventory) addLine(object jsontext.Value) error {
	const format = `a plain line has "instance_id" and "parameters", and may have "service_id" and "plan_id"`
	var line struct {
		InstanceID string         `json:"instance_id"`
		Service    string         `json:"service_id"`
		Plan       string         `json:"plan_id"`
		Parameters jsontext.Value `json:"parameters"`
	}
	v.lines++
	err := json.Unmarshal(object, &line, json.RejectUnknownMembers(true))
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return fmt.Errorf("object %d has no kind, and the unknown key %q; %s", v.lines, mismatch.JSONPointer.LastToken(), format)
	}
	if err != nil {
		return fmt.Errorf("object %d: %w", v.lines, describe(err))
	}
	if line.InstanceID == "" {
		return fmt.Errorf("object %d has no kind and no instance_id; %s", v.lines, format)
	}
	switch line.Parameters.Kind() {
	case '{':
	case 0, 'n':
		line.Parameters = nil
	default:
		return fmt.Errorf("object %d: parameters is not an object; if it is JSON in a string, pass it through jq's fromjson", v.lines)
	}
	claim := record.Claim{Service: line.Service, Plan: line.Plan, Parameters: line.Parameters}
	v.add(&Entry{Name: line.InstanceID, InstanceID: line.InstanceID, Claim: claim})
	return nil
}
