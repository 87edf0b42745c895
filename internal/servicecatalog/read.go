package servicecatalog

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Reader finds the ServiceInstances among lists or single objects, in JSON or YAML.
type Reader struct {
	// Visit gets each instance as it is read, so input that turns out bad may already have had some visited.
	Visit func(*Instance)
	// Plain, if not nil, gets each document that is an object but not a Kubernetes one.
	Plain func(jsontext.Value)
	// Instances and Others count the objects that were visited and passed over.
	Instances, Others int

	otherKind string
}

// Read fails if there are objects to pass over but no ServiceInstance.
func (r *Reader) Read(input io.Reader) error {
	switch err := documents(input, r.document); {
	case errors.Is(err, errEmpty) && r.Plain == nil:
		return fmt.Errorf("%w; expected the output of: kubectl get serviceinstances -A -o json", err)
	case err != nil:
		return err
	case r.Instances == 0 && r.Others > 0:
		return fmt.Errorf("the input holds %s, not Service Catalog ServiceInstances; expected the output of: "+
			"kubectl get serviceinstances.servicecatalog.k8s.io -A -o json", r.otherKind)
	}
	return nil
}

// document reads one object or list. A list's items are decoded one at a time.
func (r *Reader) document(dec *jsontext.Decoder) error {
	if kind := dec.PeekKind(); kind != '{' {
		if kind == '[' {
			return r.items(dec)
		}
		r.Others, r.otherKind = r.Others+1, "plain text"
		return dec.SkipValue()
	}
	fields, isList := map[string]jsontext.Value{}, false
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' {
		var token jsontext.Token
		if token, err = dec.ReadToken(); err != nil {
			break
		}
		if name := token.String(); name == "items" && dec.PeekKind() == '[' && (r.Plain == nil || fields["apiVersion"] != nil || fields["kind"] != nil) {
			isList, err = true, r.items(dec)
		} else {
			var value jsontext.Value
			value, err = dec.ReadValue()
			fields[name] = value.Clone()
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	switch {
	case err != nil:
		return err
	case isList && fields["kind"] == nil && fields["apiVersion"] != nil:
		// kubectl writes the kind after the items, and YAML that is cut short is still YAML.
		return errors.New("the list has no kind after its items, so it seems to be cut short")
	case isList:
		return nil
	}
	object, _ := json.Marshal(fields, json.Deterministic(true)) // It has just been parsed.
	if r.Plain != nil && fields["apiVersion"] == nil && (fields["kind"] == nil || fields["spec"] == nil) {
		r.Plain(object)
		return nil
	}
	return r.object(object, "")
}

func (r *Reader) items(dec *jsontext.Decoder) error {
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		var item jsontext.Value
		if item, err = dec.ReadValue(); err == nil {
			err = r.object(item, "ServiceInstance") // The API server leaves the kind out of a list's items.
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

func (r *Reader) object(object []byte, impliedKind string) error {
	instance := new(Instance)
	err := json.Unmarshal(object, instance)
	if err != nil { // Decoding stops at the first mismatch, which in another kind is no error.
		instance = new(Instance)
		_ = json.Unmarshal(object, &instance.typeMeta)
	}
	if instance.Kind == "" && instance.Spec.ExternalID != "" && instance.Spec.Service() != "" && instance.Spec.Plan() != "" {
		instance.Kind = impliedKind
	}
	switch {
	case instance.IsServiceInstance():
		if r.Instances++; err == nil {
			r.Visit(instance)
		}
		return err
	case instance.Kind == "":
		r.otherKind = "an object with no kind"
	default:
		r.otherKind = fmt.Sprintf("%q of %q", instance.Kind, instance.APIVersion)
	}
	r.Others++
	return nil
}
