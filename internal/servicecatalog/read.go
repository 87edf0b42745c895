package servicecatalog

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Reader finds the ServiceInstances among lists or single objects, in JSON or YAML. It hands each
// object on as it is read, so input that turns out bad may already have had some handed on.
type Reader struct {
	Instance func(*Instance) error
	// Secrets, if not nil, collects the Secrets that could hold parameters.
	Secrets Secrets
	// Plain, if not nil, gets each object that has no kind, and so is not one of Kubernetes.
	Plain func(jsontext.Value) error
	// PlainIsFreeForm says that a plain object may have any keys, even "kind" or "items".
	PlainIsFreeForm bool

	// Instances and Others count the objects that were handed on and passed over.
	Instances, Others int

	documents int
	otherKind string
}

// Read reads one input. It may be called for several.
func (r *Reader) Read(input io.Reader) error { return documents(input, r.document) }

// CheckFound fails if all input was empty, or if there were objects to pass over and no instance.
func (r *Reader) CheckFound() error {
	const expected = "expected the output of: kubectl get serviceinstances.servicecatalog.k8s.io -A -o json"
	switch {
	case r.documents == 0:
		return errors.New("the input is empty; " + expected)
	case r.Instances == 0 && r.Others > 0:
		return fmt.Errorf("the input holds %s, not Service Catalog ServiceInstances; %s", r.otherKind, expected)
	}
	return nil
}

// document reads one object or list.
func (r *Reader) document(dec *jsontext.Decoder) error {
	r.documents++
	switch dec.PeekKind() {
	case '[':
		return r.items(dec)
	case '{':
		return r.objectOrList(dec)
	default:
		r.passOver("plain text")
		return dec.SkipValue()
	}
}

// objectOrList collects an object's members. If one is a list's items, it reads those one at a time.
func (r *Reader) objectOrList(dec *jsontext.Decoder) error {
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	object := []byte{'{'}
	has := map[string]bool{}
	isList := false
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		mayBeList := !r.PlainIsFreeForm || has["apiVersion"] || has["kind"]
		if name == "items" && dec.PeekKind() == '[' && mayBeList {
			isList = true
			err = r.items(dec)
		} else {
			has[name] = true
			object, err = appendMember(object, name, dec)
		}
		if err != nil {
			return err
		}
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	object = append(object, '}')
	isManifest := has["apiVersion"] || (has["kind"] && has["spec"])
	switch {
	case isList && has["apiVersion"] && !has["kind"]:
		// kubectl writes the kind after the items, and YAML that is cut short is still YAML.
		return errors.New("the list has no kind after its items, so it seems to be cut short")
	case isList:
		return nil
	case r.PlainIsFreeForm && !isManifest:
		r.Instances++
		return r.Plain(object)
	}
	return r.object(object)
}

func appendMember(object []byte, name string, dec *jsontext.Decoder) ([]byte, error) {
	if len(object) > len("{") {
		object = append(object, ',')
	}
	object, _ = jsontext.AppendQuote(object, name) // The decoder has checked it.
	value, err := dec.ReadValue()
	return append(append(object, ':'), value...), err
}

func (r *Reader) items(dec *jsontext.Decoder) error {
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != ']' {
		item, err := dec.ReadValue()
		if err != nil {
			return err
		}
		if err := r.object(item); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func (r *Reader) object(object jsontext.Value) error {
	checked := jsontext.AllowDuplicateNames(true) // The stream's decoder has looked for them.
	instance := new(Instance)
	mismatch := json.Unmarshal(object, instance, checked)
	if mismatch != nil { // Decoding stops at the first, which in another kind is no error.
		_ = json.Unmarshal(object, &instance.typeMeta, checked)
	}
	// An aggregated API server leaves the kind out of a list's items.
	unmarked := instance.Kind == "" && instance.Spec.ExternalID != "" && instance.Spec.Service() != "" && instance.Spec.Plan() != ""
	switch {
	case instance.IsServiceInstance() || unmarked:
		r.Instances++
		if mismatch != nil {
			return fmt.Errorf("ServiceInstance %s: %w", instance.Name(), describe(mismatch))
		}
		return r.Instance(instance)
	case instance.Kind == "Secret" && r.Secrets != nil:
		r.Secrets.Add(object)
	case instance.Kind != "":
		r.passOver(fmt.Sprintf("%q of %q", instance.Kind, instance.APIVersion))
	case r.Plain != nil && !r.PlainIsFreeForm && object.Kind() == '{':
		r.Instances++
		return r.Plain(object)
	default:
		r.passOver("an object with no kind")
	}
	return nil
}

func (r *Reader) passOver(kind string) {
	r.Others++
	r.otherKind = kind
}
