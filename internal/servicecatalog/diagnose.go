package servicecatalog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Prospect is whether a retry through the proxy fixes an instance.
type Prospect string

// The prospects. A catalog settles Likely, unless values come from a Secret or the cause is a guess.
const (
	Yes    Prospect = "yes"
	Likely Prospect = "likely"
	No     Prospect = "no"
)

// Diagnosis is what is wrong with one instance. Its cause and advice quote no value and no broker.
type Diagnosis struct {
	Namespace  string   `json:"namespace"`
	Name       string   `json:"name"`
	InstanceID string   `json:"instance_id"`
	State      string   `json:"state"`
	Cause      string   `json:"cause"`
	RetryFixes Prospect `json:"retry_fixes"`
	Advice     string   `json:"advice"`
	// Command is safe to paste into a POSIX shell. It is empty if no edit of the object helps.
	Command string `json:"command,omitzero"`

	unsure bool // Of the cause, which no catalog can settle.
}

var (
	statusInMessage = regexp.MustCompile(`Status: (\d{3})`)
	// How OSBA and cloud-service-broker turn down a provision-only parameter.
	rejectedParameter = regexp.MustCompile(`provided for ([^\s.\[]+)\S* is invalid: unrecognized field|re-creation and data loss`)
	refusedParameters = regexp.MustCompile(`(?:at provisioning|not on record): (.+?)\. (?:Put|Remove)`)
	pathInside        = regexp.MustCompile(`[.\[].*`)
)

// Diagnose returns nil for an instance that is healthy or making progress. catalog may be nil.
func Diagnose(i *Instance, catalog *schema.Catalog, policy *filter.Policy) *Diagnosis {
	trouble, retrying := i.trouble()
	if trouble == nil {
		return nil
	}
	d := &Diagnosis{Namespace: i.Metadata.Namespace, Name: i.Metadata.Name, InstanceID: i.Spec.ExternalID, State: "failed", RetryFixes: No}
	if retrying {
		d.State = "retrying"
	}
	status := ""
	if match := statusInMessage.FindStringSubmatch(trouble.Message); match != nil {
		status = match[1]
	}
	switch {
	case i.Metadata.DeletionTimestamp != "" || i.Status.CurrentOperation == "Deprovision":
		d.Cause, d.Advice = "deleting it fails", "Service Catalog keeps trying; see the broker's log for why it fails."
	case i.Status.Accepted == nil:
		d.Cause, d.Advice = "it was never provisioned, so this is not an update problem", "See kubectl describe for the broker's reason, then correct the spec or delete the instance."
	default:
		if retrying {
			d.stuck(i, trouble, status)
		} else {
			d.failed(i, trouble, status)
		}
		d.confirm(i, catalog, policy)
		if retrying && d.Command != "" {
			d.Advice += " The spec is locked while Service Catalog retries, at least every 20 minutes. Run this only if the instance then shows Failed:"
		}
	}
	return d
}

// trouble returns the condition that says what went wrong, or nil.
func (i *Instance) trouble() (trouble *Condition, retrying bool) {
	for _, c := range i.Status.Conditions {
		switch {
		case c.Type == "Failed" && c.Status == "True":
			return &c, false
		case c.Type == "Ready" && c.Status == "False" && i.Status.CurrentOperation != "" &&
			(strings.HasPrefix(c.Reason, "Error") || strings.HasSuffix(c.Reason, "Failed")):
			trouble = &c
		}
	}
	return trouble, trouble != nil
}

// changesPlan reports whether the spec names another plan than the broker last accepted.
func (i *Instance) changesPlan() bool {
	accepted, plan := i.Status.Accepted, i.Spec.Plan()
	return plan != "" && plan != accepted.ID() && plan != accepted.Name()
}

// changedParameters names those that the spec adds to, or changes from, what the broker last accepted.
func (i *Instance) changedParameters() []string {
	var names []string
	before := byName(i.Status.Accepted.Parameters)
	for _, now := range Members(i.Spec.Parameters) {
		if was, ok := before[now.Name]; !ok || !isRedacted(was) && !record.SameJSON(was.Raw, now.Raw) {
			names = append(names, now.Name)
		}
	}
	return names
}

const (
	goBack    = "Go back to what the broker last accepted."
	pointAtUs = "Point the broker's URL at the proxy."
)

// stuck diagnoses an update that Service Catalog sends again and again.
func (d *Diagnosis) stuck(i *Instance, trouble *Condition, status string) {
	switch {
	case trouble.Reason == "ErrorPollingLastOperation":
		d.Cause, d.Advice = "the broker has accepted the update, but asking for its state fails", "See the broker's log. Service Catalog keeps asking."
	case status == "" && strings.HasSuffix(trouble.Message, "EOF"):
		d.retry(i, "the broker drops the connection, as OSBA does when an update has no plan_id")
		d.Advice = pointAtUs
	case status == "409":
		d.Cause = "the broker answers 409: it has the instance on another plan, is busy, or an earlier operation failed"
		d.Advice, d.Command = pointAtUs+" For OSBA, it then finds out which, and the instance's message says what to do.", i.revert(nil)
	case status == "401" || status == "403":
		d.Cause, d.Advice = "the broker turns down Service Catalog's credentials", "Correct the broker's auth secret; the next retry then uses it."
	case status == "500" && !i.changesPlan():
		d.retry(i, "the broker answers 500, as cloud-service-broker does when an update has no plan_id")
		d.Advice, d.unsure = pointAtUs+" If it still fails, see the broker's log.", true
	default:
		d.Cause = "the broker keeps failing (" + cmp.Or(status, "no answer") + "), for longer than the proxy's retries could cover"
		d.Advice = "See kubectl describe and the broker's log. Service Catalog keeps retrying, and the spec is locked until then."
	}
}

// failed diagnoses an update that Service Catalog has given up on.
func (d *Diagnosis) failed(i *Instance, trouble *Condition, status string) {
	message := trouble.Message
	rejected := rejectedParameter.FindStringSubmatch(message)
	d.Command = i.revert(nil)
	switch {
	case strings.Contains(message, "InstanceFailedAtBroker"):
		d.Cause, d.Command = "an earlier operation failed at the broker, which takes no update after that", ""
		d.Advice = "Create a new instance and move the data, or ask the broker's operator to reset this one's state."
	case strings.Contains(message, "PlanUnknown"):
		d.retry(i, "the proxy could not learn the instance's plan")
		d.Advice = "Run osb-proxy adopt on this input first. " + d.Advice
	case strings.Contains(message, "PlanMismatch"):
		d.Cause, d.Command = "the broker ignored an earlier plan change", ""
		d.Advice = "Set the plan back to the one that kubectl describe names."
	case strings.Contains(message, "ProvisionOnlyParameterChanged"):
		var names []string
		for _, match := range refusedParameters.FindAllStringSubmatch(message, -1) {
			for path := range strings.SplitSeq(match[1], ", ") {
				names = append(names, pathInside.ReplaceAllString(path, ""))
			}
		}
		d.putBack(i, names)
	case rejected != nil && slices.Contains(i.changedParameters(), rejected[1]):
		d.putBack(i, rejected[1:2])
	case i.changesPlan():
		d.Cause, d.Advice = "the broker turned down the change from plan "+i.Status.Accepted.Name()+" to "+i.Spec.Plan(), goBack
	case rejected != nil:
		d.retry(i, "the broker rejected a provision-only parameter that has not changed")
	case status == "" && strings.HasPrefix(message, "Update call failed"), trouble.Reason == "ErrorPollingLastOperation":
		d.Cause = "the update failed after the broker had accepted it"
		d.Advice = "See the broker's log; OSBA takes no update after this. With other brokers, go back to what was last accepted."
	default:
		d.Cause, d.Advice = "the broker rejected the update for a reason of its own; see kubectl describe", goBack
	}
}

// retry is sure only if the edit changes nothing: without a catalog, any change may be provision-only.
func (d *Diagnosis) retry(i *Instance, cause string) {
	d.RetryFixes, d.Cause, d.Command = Likely, cause, i.bump()
	if len(i.changedParameters()) == 0 && !i.changesPlan() && len(i.Spec.ParametersFrom) == 0 && d.State == "failed" {
		d.RetryFixes = Yes
	}
	d.Advice = "With the broker's URL pointing at the proxy, send the update again."
}

func (d *Diagnosis) putBack(i *Instance, names []string) {
	d.RetryFixes, d.Command = No, i.revert(names)
	d.Cause = "the edit changes what can only be set at provisioning: " + strings.Join(names, ", ")
	d.Advice = "Put the earlier value back; the rest of the edit then goes through the proxy."
	if d.Command == i.bump() {
		d.Advice = "Put the earlier value back in the Secret, or wherever it comes from, and then send the update again."
	}
}

// confirm runs the filter on thif a catalog has the plan.
func (d *Diagnosis) confirm(i *Instance, catalog *schema.Catalog, policy *filter.Policy) {
	if catalog == nil || d.Command == "" || d.RetryFixes == No && d.State == "retrying" {
		return
	}
	report, err := explain.Edit(catalog, policy, i.Before(), i.After())
	var refused []string
	for _, p := range report.Parameters {
		if p.Action == filter.Refuse {
			refused = append(refused, pathInside.ReplaceAllString(p.Path, ""))
		}
	}
	switch {
	case err != nil:
		d.Cause += " (not checked against the catalog: " + err.Error() + ")"
	case len(refused) > 0 && !i.changesPlan():
		d.putBack(i, slices.Compact(refused))
	case len(report.Violations) > 0 && !i.changesPlan():
		d.RetryFixes, d.Command = No, i.revert(nil)
		d.Cause, d.Advice = report.Violations[0].Path+" fails the update schema: "+report.Violations[0].Reason, "Correct it, or go back to what the broker last accepted."
	case d.RetryFixes == Likely && !d.unsure && !i.changesPlan() && len(i.Spec.ParametersFrom) == 0:
		d.RetryFixes = Yes
	}
	if d.RetryFixes == No && d.State == "retrying" {
		d.Advice = pointAtUs + " It then gets a 400, which unlocks the spec. " + d.Advice
	}
}

// Before is the instance as an edit finds it: what the broker last accepted or, for a manifest, its spec.
func (i *Instance) Before() explain.Side {
	accepted := i.Status.Accepted
	if accepted == nil {
		return i.After()
	}
	return explain.Side{
		Service: i.Spec.Service(), Plan: cmp.Or(accepted.ID(), accepted.Name()),
		Parameters: accepted.Parameters, Unknown: accepted.Redacted(), Declarative: true,
	}
}

// After is the instance as its spec asks for it.
func (i *Instance) After() explain.Side {
	return explain.Side{
		Service: i.Spec.Service(), Plan: i.Spec.Plan(), Parameters: i.Spec.Parameters, Partial: len(i.Spec.ParametersFrom) > 0, Declarative: true,
	}
}
