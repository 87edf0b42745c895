package profile

import (
	"context"
	"net/http"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
)

// generic assumes only what the protocol says.
type generic struct{}

func (generic) Name() string          { return "generic" }
func (generic) Recognises(Clues) bool { return true }
func (generic) Traits() Traits        { return Traits{} }

// Learn fetches the instance, if its service allows that.
func (generic) Learn(ctx context.Context, instance Instance, q Question) (Lesson, error) {
	if q.Service == nil || !q.Service.Retrievable {
		return Lesson{}, nil
	}
	answer, err := instance.Fetch(ctx)
	if answer.StatusOrZero() != http.StatusOK {
		return Lesson{ServerError: answer.StatusOrZero() == http.StatusInternalServerError}, err
	}
	// The answer has the fields of a request. One that cannot be read says nothing.
	body, _ := answer.Decode(osb.MaxBodyBytes)
	fetched, _ := osb.ParseRequest(body)
	if fetched == nil {
		return Lesson{}, nil
	}
	return Lesson{Plan: fetched.PlanID, PlanSource: filter.FromFetch, Reported: fetched.Parameters}, nil
}

func (generic) Review(context.Context, Instance, Question, Attempt) (Lesson, error) {
	return Lesson{}, nil
}

func (generic) Rejection(description string, keys []string) filter.Rejection {
	return readRejection(description, keys)
}

const needsMaintenance = "The broker wants this plan's maintenance_info with every update, and Service Catalog never sends it, " +
	"so no update of this instance can succeed. Ask the broker's operator to take maintenance_info off the plan"

func (generic) Hopeless(request *osb.Request, answer *osb.Answer) (string, bool) {
	reply := answer.Reply()
	if reply.Error == osb.MaintenanceInfoConflict && !request.NamesMaintenance() {
		return needsMaintenance + ".", true
	}
	namesKey := answer.Status == http.StatusInternalServerError && len(readRejection(reply.Description, request.ParameterNames()).Keys) > 0
	return "", reply.IsFinal() || namesKey
}
