package lifecycle

import (
	"fmt"
	"net/http"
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

// conclude turns the broker's last word on an update into the caller's answer.
func conclude(c *Call, e *evidence, in filter.Input, d *filter.Decision, result broker.Result) (*osb.Answer, error) {
	answer := result.Answer
	switch {
	case answer == nil || answer.Status < http.StatusBadRequest || answer.TurnsAway():
		return outcome(result)
	case !answer.IsRejection():
		return wayBack(c, e, in, d, answer), nil
	case result.MayHaveLanded:
		answer = answer.WithAdvice("", "An earlier try of this update may have reached the broker, so check the instance before you edit it again.")
	case e.missingSource(d) != noSource:
		return nil, errSourceDown[e.missingSource(d)]
	case !in.Stranger:
		answer = answer.WithAdvice(advice(c.Platform, e, d))
	}
	if c.Platform == osb.Kubernetes {
		answer = asBadRequest(answer)
	}
	return answer, nil
}

// missingSource returns a source that is down and might have mended a rejected update, or noSource.
func (e *evidence) missingSource(d *filter.Decision) source {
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
func advice(platform osb.Platform, e *evidence, d *filter.Decision) (code, text string) {
	code, text = d.Advice(platform)
	again := filter.Again(platform)
	switch {
	case text != "":
		return code, "Nothing was changed. " + text
	case !d.MovesPlan:
		return "", "Nothing was changed: correct or undo the edit and " + again + "."
	case d.Plan == "":
		return "", "Nothing was changed: go back to the earlier plan and parameters and " + again + "."
	}
	return "", fmt.Sprintf("The instance is still on plan %q: set the plan back to that and %s to recover.", e.service().PlanName(d.Plan), again)
}

// wayBack gives a Kubernetes caller 400 for an update that can never succeed. On any other error,
// Service Catalog retries for ever and keeps the spec locked, so the user could not even undo the edit.
func wayBack(c *Call, e *evidence, in filter.Input, d *filter.Decision, answer *osb.Answer) *osb.Answer {
	if c.Platform != osb.Kubernetes {
		return answer
	}
	reason, hopeless := e.profile.Hopeless(e.request, answer)
	if !hopeless && answer.Status == http.StatusInternalServerError {
		var violation filter.Violation
		violation, hopeless = filter.Invalid(in, d)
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
