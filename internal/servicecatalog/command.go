package servicecatalog

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

func (i *Instance) patch(kind, body string) string {
	// The name follows the resource and the namespace its flag, so neither can pass for an option.
	args := []string{"kubectl", "patch", "serviceinstances.servicecatalog.k8s.io/" + i.Metadata.Name}
	if i.Metadata.Namespace != "" {
		args = append(args, "--namespace="+i.Metadata.Namespace)
	}
	return shellescape.QuoteCommand(append(args, "--type="+kind, "-p", body))
}

// bump makes Service Catalog send the update again.
func (i *Instance) bump() string {
	return i.patch("merge", fmt.Sprintf(`{"spec":{"updateRequests":%d}}`, i.Spec.UpdateRequests+1))
}

type patchStep struct {
	Op    string         `json:"op"`
	Path  string         `json:"path"`
	Value jsontext.Value `json:"value,omitzero"`
}

// revert puts the named parameters or, if names is nil, the plan and all parameters back to what the
// broker last accepted. It is a JSON patch, because a merge patch would blend objects.
// Values that came from a Secret are not in the object, and stay out of the command.
func (i *Instance) revert(names []string) string {
	var steps []patchStep
	accepted := i.Status.Accepted
	if field, _ := i.Spec.planField(); names == nil && i.changesPlan() {
		plan := accepted.ID()
		if strings.HasSuffix(field, "ExternalName") {
			plan = accepted.Name()
		}
		value, _ := json.Marshal(plan) // It came from JSON.
		steps = append(steps, patchStep{"replace", "/spec/" + field, value})
	}
	pointer := func(name string) string { return string(jsontext.Pointer("/spec/parameters").AppendToken(name)) }
	wanted := func(name string) bool { return names == nil || slices.Contains(names, name) }
	before, now := byName(accepted.Parameters), byName(i.Spec.Parameters)
	hasObject := i.Spec.Parameters.Kind() == '{'
	for _, was := range Members(accepted.Parameters) {
		if is, ok := now[was.Name]; wanted(was.Name) && !isRedacted(was) && (!ok || !record.SameJSON(was.Raw, is.Raw)) {
			if !hasObject {
				steps, hasObject = append(steps, patchStep{"add", "/spec/parameters", jsontext.Value("{}")}), true
			}
			steps = append(steps, patchStep{"add", pointer(was.Name), was.Raw})
		}
	}
	for _, is := range Members(i.Spec.Parameters) {
		if _, ok := before[is.Name]; !ok && wanted(is.Name) {
			steps = append(steps, patchStep{Op: "remove", Path: pointer(is.Name)})
		}
	}
	if len(steps) == 0 {
		return i.bump()
	}
	body, _ := json.Marshal(steps, jsontext.EscapeForJS(true)) // It came from JSON.
	return i.patch("json", string(body))
}

func byName(parameters jsontext.Value) map[string]osb.Value {
	members := map[string]osb.Value{}
	for _, member := range Members(parameters) {
		members[member.Name] = member
	}
	return members
}
