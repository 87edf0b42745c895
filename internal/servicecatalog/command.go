package servicecatalog

import (
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/record"
)

func (i *Instance) patchCommand(kind, body string) string {
	// The name follows the resource and the namespace its flag, so neither can pass for an option.
	args := []string{"kubectl", "patch", "serviceinstances.servicecatalog.k8s.io/" + i.Metadata.Name}
	if i.Metadata.Namespace != "" {
		args = append(args, "--namespace="+i.Metadata.Namespace)
	}
	return shellescape.QuoteCommand(append(args, "--type="+kind, "-p", body))
}

// retryCommand makes Service Catalog send the update again.
func (i *Instance) retryCommand() string {
	return i.patchCommand("merge", fmt.Sprintf(`{"spec":{"updateRequests":%d}}`, i.Spec.UpdateRequests+1))
}

// patchStep is a step of a JSON patch. A merge patch would blend objects, not put them back.
type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitzero"`
}

// stepsCommand is the retry if there are no steps.
func (i *Instance) stepsCommand(steps []patchStep) string {
	if len(steps) == 0 {
		return i.retryCommand()
	}
	body, _ := json.Marshal(steps, jsontext.EscapeForJS(true)) // It came from JSON.
	return i.patchCommand("json", string(body))
}

// revertCommand puts the plan and the inline parameters back to what the broker last accepted.
func (i *Instance) revertCommand() string {
	return i.stepsCommand(slices.Concat(i.revertPlan(), i.revertParameters(func(string) bool { return true })))
}

// changesPlan reports whether the spec names another plan than the broker last accepted.
func (i *Instance) changesPlan() bool {
	accepted := i.Status.Accepted
	return i.Spec.Plan() != "" && !i.Spec.plan().matches(accepted.ID(), accepted.Name())
}

// revertPlan names the accepted plan in the way that the spec names its own.
func (i *Instance) revertPlan() []patchStep {
	if !i.changesPlan() {
		return nil
	}
	accepted := i.Status.Accepted
	field := "/spec/clusterServicePlan"
	if i.Spec.PlanName+i.Spec.PlanID+i.Spec.PlanObject != "" {
		field = "/spec/servicePlan"
	}
	switch plan := i.Spec.plan(); {
	case plan.id != "":
		return []patchStep{{"replace", field + "ExternalID", accepted.ID()}}
	case plan.object != "":
		return []patchStep{{"replace", field + "Name", objectName(accepted.ID())}}
	}
	return []patchStep{{"replace", field + "ExternalName", accepted.Name()}}
}

// revertParameters puts back inline parameters. Values from a Secret are not in the object.
func (i *Instance) revertParameters(wanted func(name string) bool) []patchStep {
	pointer := func(name string) string { return string(jsontext.Pointer("/spec/parameters").AppendToken(name)) }
	accepted := i.Status.Accepted.Parameters
	var steps []patchStep
	now := byName(i.Spec.Parameters)
	for _, was := range Members(accepted) {
		is, present := now[was.Name]
		// One that has left the spec may have moved to a Secret, and cannot be in both.
		restorable := !isRedacted(was) && (present || len(i.Spec.ParametersFrom) == 0)
		if wanted(was.Name) && restorable && (!present || !record.SameJSON(was.Raw, is.Raw)) {
			steps = append(steps, patchStep{"add", pointer(was.Name), jsontext.Value(was.Raw)})
		}
	}
	if len(steps) > 0 && i.Spec.Parameters.Kind() != '{' {
		steps = slices.Insert(steps, 0, patchStep{"add", "/spec/parameters", jsontext.Value("{}")})
	}
	before := byName(accepted)
	for _, is := range Members(i.Spec.Parameters) {
		if _, existed := before[is.Name]; !existed && wanted(is.Name) {
			steps = append(steps, patchStep{Op: "remove", Path: pointer(is.Name)})
		}
	}
	return steps
}
