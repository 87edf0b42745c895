package lifecycle

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
)

// errSourceDown answers an update that might have passed if a source had been up: a passing fault must not earn a 400.
var errSourceDown = [sources]*osb.Error{
	fromStore:   sourceDown("StoreUnavailable", "reach its records"),
	fromCatalog: sourceDown("CatalogUnavailable", "read the broker's catalog"),
	fromCluster: sourceDown("ClusterUnavailable", "read the ServiceInstance"),
}

func sourceDown(code, what string) *osb.Error {
	return osb.Unavailable(code, "This update does not pass as it is, and osb-proxy cannot "+what+" to mend it. Nothing was changed; try again.")
}

var errAfterFault = osb.Unavailable(codeUnavailable, "The broker failed, and then rejected this update. "+
	"Since the first try may have reached it, osb-proxy did not mend the update; try again.")

// conclude turns the broker's last word on an update into the caller's answer.
func conclude(c *Call, e *evidence, d *decision, result broker.Result) (*osb.Answer, error) {
	answer := result.Answer
	switch {
	case answer == nil || answer.Status < http.StatusBadRequest || answer.TurnsAway():
		return outcome(result)
	case !answer.IsRejection():
		return wayBack(c, e, d, answer), nil
	case e.mayHaveLanded && c.Platform == osb.Kubernetes && e.mightPassAfresh(d, answer):
		return nil, errAfterFault
	case e.mayHaveLanded:
		answer = answer.WithAdvice("", "An earlier try of this update may have reached the broker, so check the instance before you edit it again.")
	case e.missingSource(d) != noSource:
		return nil, errSourceDown[e.missingSource(d)]
	case !d.input.Stranger:
		answer = answer.WithAdvice(advice(c.Platform, e, d))
	}
	if c.Platform == osb.Kubernetes {
		answer = asBadRequest(answer)
	}
	return answer, nil
}

// mightPassAfresh reports whether the answer, had it come to a first try, could have led to more being stripped.
func (e *evidence) mightPassAfresh(d *decision, answer *osb.Answer) bool {
	in := d.input
	in.Rejection = e.rejectionAfter(answer.Reply())
	next := filter.Decide(in)
	return len(next.Unproven) > 0 || !slices.Equal(next.Edits, d.Edits)
}

// missingSource returns a source that is down and might have mended a rejected update, or noSource.
func (e *evidence) missingSource(d *decision) source {
	lacksProof := len(d.Unproven) > 0 || (e.request.PlanID == "" && d.Plan == "")
	switch {
	case e.down[fromCatalog] && len(e.request.Parameters) > 0:
		return fromCatalog
	case lacksProof:
		return e.missingProof()
	}
	return noSource
}

// missingProof returns a source of earlier values that is down, or noSource.
func (e *evidence) missingProof() source {
	switch {
	case e.down[fromStore]:
		return fromStore
	case e.down[fromCluster]:
		return fromCluster
	}
	return noSource
}

// advice says how to recover from a rejection.
func advice(platform osb.Platform, e *evidence, d *decision) (code, text string) {
	code, text = d.Advice(platform)
	again := filter.Again(platform)
	switch {
	case text != "":
		return code, "Nothing was changed. " + text
	case d.MovesPlan && d.Plan != "":
		return "", fmt.Sprintf("The instance is still on plan %q: set the plan back to that and %s to recover.", e.service().PlanName(d.Plan), again)
	}
	text = "Nothing was changed: correct or undo the edit and " + again + "."
	isUnguided := !e.service().Plan(cmp.Or(d.Plan, e.request.PlanID)).JudgesUpdates() && len(d.Findings) == 0
	if isUnguided && len(e.request.Parameters) > 1 {
		text += " If the broker objects to a parameter that has not changed, leave that out, or ask the operator for a provision_only rule."
	}
	return "", text
}

// wayBack gives a Kubernetes caller 400 for an update that can never succeed. On any other error,
// Service Catalog retries for ever and keeps the spec locked, so the user could not even undo the edit.
func wayBack(c *Call, e *evidence, d *decision, answer *osb.Answer) *osb.Answer {
	mayBeMendedLater := e.down[fromBroker] || e.missingSource(d) != noSource
	if c.Platform != osb.Kubernetes || mayBeMendedLater {
		return answer
	}
	reason, hopeless := e.profile.Hopeless(e.request, answer)
	proofMayCome := len(d.Unproven) > 0 && e.lesson.ServerError
	if !hopeless && answer.Status == http.StatusInternalServerError && !proofMayCome {
		var violation filter.Violation
		violation, hopeless = filter.Invalid(d.input, &d.Decision)
		reason = fmt.Sprintf("%s fails the plan's update schema: %s.", violation.Path, violation.Reason)
	}
	if !hopeless {
		return answer
	}
	text := fmt.Sprintf("The broker answered %d, and this update can never succeed: correct or undo the edit and apply again.", answer.Status)
	return asBadRequest(answer.WithAdvice("", strings.TrimSpace(reason+" "+text)))
}

func asBadRequest(answer *osb.Answer) *osb.Answer {
	return &osb.Answer{Status: http.StatusBadRequest, Header: answer.Header, Body: answer.Body}
}
