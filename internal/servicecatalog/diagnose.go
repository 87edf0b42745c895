package servicecatalog

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"osb-proxy/internal/explain"
)

// Prospect is whether a retry through the proxy fixes an instance.
type Prospect string

// The prospects. Yes means that the proxy's filter and the plan's schema both let the update
// through, and that this removes what the broker objected to.
const (
	Yes     Prospect = "yes"
	No      Prospect = "no"
	Unknown Prospect = "unknown"
)

// Diagnosis is what is wrong with one instance. Its cause and advice quote no value and no broker.
type Diagnosis struct {
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	InstanceID string `json:"instance_id"`
	// Registration names the instance's broker, if that is known.
	Registration string   `json:"registration,omitzero"`
	State        State    `json:"state"`
	Cause        string   `json:"cause"`
	RetryFixes   Prospect `json:"retry_fixes"`
	// Doubts says why the prospect is unknown.
	Doubts []string `json:"doubts,omitempty"`
	Advice string   `json:"advice"`
	// Command is safe to paste into a POSIX shell. It is empty if no edit of the object helps.
	Command string `json:"command,omitzero"`
	// Fallback goes back to what the broker last accepted, should Command not help.
	Fallback string `json:"fallback,omitzero"`
	// NeedsAttach is true if the advice needs the proxy, and the registration is not known to point at it.
	NeedsAttach bool `json:"needs_attach,omitzero"`

	// version and updateRequests are those of the object that was diagnosed.
	version        string
	updateRequests int64
}

// Instance gives NAMESPACE/NAME.
func (d *Diagnosis) Instance() string { return Metadata{Namespace: d.Namespace, Name: d.Name}.String() }

// Facts is what is known besides the instance.
type Facts struct {
	Broker  explain.Broker
	Secrets Secrets
	// MissingSecret is Secrets.Missing, if the instance's Secrets have been asked for.
	MissingSecret string
	// Registration names the instance's broker, and Attached is true if it is known to point at the proxy.
	Registration string
	Attached     bool
	Now          time.Time
}

// Diagnose returns nil for an instance that is healthy or making progress.
func Diagnose(i *Instance, facts Facts) *Diagnosis {
	t := i.trouble(facts.Now)
	if t == nil {
		return nil
	}
	d := examination{instance: i, trouble: t, Facts: facts}.diagnose()
	d.Namespace = i.Metadata.Namespace
	d.Name = i.Metadata.Name
	d.InstanceID = i.Spec.ExternalID
	d.Registration = facts.Registration
	d.State = t.state
	d.NeedsAttach = d.NeedsAttach && !facts.Attached && !t.answer.isFromProxy()
	d.version = i.Metadata.ResourceVersion
	d.updateRequests = i.Spec.UpdateRequests
	return &d
}

type examination struct {
	Facts
	instance *Instance
	*trouble
}

const seeTheLog = "See kubectl describe, and the broker's log."

func (e examination) diagnose() Diagnosis {
	i := e.instance
	switch {
	case e.state == Hung:
		return e.hung()
	case i.Metadata.DeletionTimestamp != "" || i.Status.CurrentOperation == "Deprovision":
		return e.deletion()
	case i.Status.ObservedGeneration > 0 && i.Status.ObservedGeneration < i.Metadata.Generation:
		return Diagnosis{
			RetryFixes: Unknown,
			Cause:      "the spec has changed since the failure, and Service Catalog has not acted on that yet",
			Advice:     "Ask again in a moment. If this stays, check that Service Catalog's controller is running.",
		}
	case e.MissingSecret != "":
		return Diagnosis{RetryFixes: No, Cause: e.MissingSecret, Advice: "Restore it, or take it out of parametersFrom. Then ask again."}
	case e.reason == "ErrorWithParameters":
		return Diagnosis{
			RetryFixes: No,
			Cause:      "Service Catalog cannot put the parameters together",
			Advice:     "kubectl describe says why: a Secret in parametersFrom is missing or not JSON, or a parameter is given twice.",
		}
	case strings.HasPrefix(e.reason, "References"):
		return Diagnosis{
			RetryFixes: No,
			Cause:      "the class, plan or broker that it names does not exist, or has left the catalog",
			Advice:     "kubectl describe says which. Correct the spec, or restore the broker's catalog.",
		}
	case i.Status.Accepted == nil:
		return Diagnosis{
			RetryFixes: No,
			Cause:      "it was never provisioned, so this is not an update problem",
			Advice:     "See kubectl describe for the broker's reason, then correct the spec or delete the instance.",
		}
	case e.state == Retrying:
		return e.retryingUpdate()
	}
	return e.failedUpdate()
}

func (e examination) hung() Diagnosis {
	status := e.instance.Status
	hours := int(e.Now.Sub(status.OperationStartTime).Hours())
	return Diagnosis{
		RetryFixes: No,
		Cause:      fmt.Sprintf("its %s has run for %d hours without an outcome", strings.ToLower(status.CurrentOperation), hours),
		Advice:     "Ask the broker's operator whether it is still at work. Service Catalog waits for 7 days, and the spec is locked until then.",
	}
}

func (e examination) deletion() Diagnosis {
	d := Diagnosis{RetryFixes: No, Cause: "deleting it fails", Advice: seeTheLog + " Service Catalog keeps trying."}
	if e.state == Failed {
		d.Advice = seeTheLog + " Service Catalog has given up."
	}
	if e.reason == "DeprovisionBlockedByExistingCredentials" {
		d.Cause = "it cannot be deleted while it has bindings"
		d.Advice = "Delete its ServiceBindings."
	}
	return d
}

// retryingUpdate diagnoses an update that Service Catalog sends again and again. Meanwhile it
// admits no edit of the spec, so there is no command to run.
func (e examination) retryingUpdate() Diagnosis {
	const nextRetry = "Service Catalog retries by itself, at least every 20 minutes, and the spec is locked until then."
	d := Diagnosis{RetryFixes: Unknown, Advice: seeTheLog + " " + nextRetry}
	switch status := e.answer.status; {
	case e.afterAccepting:
		d.Cause = "the broker has accepted the update, but asking for its state fails"
	case e.dropped:
		d = e.droppedUpdate()
		d.Advice = nextRetry
	case status == 401 || status == 403:
		d.RetryFixes = No
		d.Cause = "Service Catalog's credentials are turned down"
		d.Advice = "Correct the Secret that the broker's registration names. " + nextRetry
	case status == 409:
		d.Cause = "the broker answers 409: it is busy, has the instance on another plan, or an earlier operation failed"
		d.Advice = "For OSBA the proxy finds out which, and the instance's message then says what to do. " + nextRetry
		d.NeedsAttach = true
	case status == 422 || status == 500:
		d = e.perhapsRejected()
		d.Advice += " " + nextRetry
	case status != 0:
		d.Cause = fmt.Sprintf("the broker keeps failing (%d)", status)
	default:
		d.Cause = "the update gets no answer, or is not sent"
	}
	return d
}

// perhapsRejected is for the statuses with which some brokers say no, and others fail.
func (e examination) perhapsRejected() Diagnosis {
	d := Diagnosis{
		RetryFixes:  Unknown,
		Cause:       fmt.Sprintf("the broker answers %d, which may be its way to reject the update", e.answer.status),
		Advice:      "If the update can never succeed, the proxy answers 400, which unlocks the spec.",
		NeedsAttach: true,
	}
	report, err := e.Broker.ExplainAfter(e.edit(), e.answer.asSent())
	switch {
	case err != nil:
		d.Doubts = []string{notChecked(err)}
	case report.BrokerAdvice != "":
		d.RetryFixes = No
		d.Advice = report.BrokerAdvice
	case report.Hopeless || (!report.OK && len(report.Doubts) == 0):
		d.RetryFixes = No
	case report.StripsRejected() && len(report.Doubts) == 0:
		d.RetryFixes = Yes
		d.Advice = "The proxy strips what the broker objects to."
	}
	return d
}

func (e examination) droppedUpdate() Diagnosis {
	d := Diagnosis{RetryFixes: Unknown, Cause: "the connection drops before the broker answers"}
	report, err := e.Broker.Explain(e.edit())
	if err != nil {
		d.Doubts = []string{notChecked(err)}
		return d
	}
	if !report.NeedsPlanFilled {
		d.Doubts = []string{"Only OSBA is known to do this, to an update without plan_id. " + seeTheLog}
		return d
	}
	d.Cause = "OSBA drops the connection when an update has no plan_id"
	d.NeedsAttach = true
	d.Doubts = report.Doubts
	if !report.OK {
		d.RetryFixes = No
		d.Cause += ", and the edit would fail even with one. Through the proxy it gets a 400, which unlocks the spec"
	} else if len(d.Doubts) == 0 {
		d.RetryFixes = Yes
	}
	return d
}

func (e examination) edit() explain.Edit {
	return e.instance.Baseline().Edit(e.instance, e.Broker.Catalog, e.Secrets)
}

func notChecked(err error) string { return "The edit could not be checked: " + err.Error() + "." }

// planChange gives "from plan A to B".
func (e examination) planChange() string {
	accepted := e.instance.Status.Accepted
	return "from plan " + cmp.Or(accepted.Name(), accepted.ID()) + " to " + e.instance.Spec.Plan()
}
