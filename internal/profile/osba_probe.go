package profile

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// maxValueProbes bounds the probes that single out changed values.
const maxValueProbes = 32

// prober asks OSBA questions with updates that change nothing.
type prober struct {
	instance Instance
	Question
}

// Verdict is the broker's answer to a probe, where that is what the update itself would get.
type Verdict struct{ Answer *osb.Answer }

func (Verdict) Error() string { return "the broker turned down a probe made on the caller's behalf" }

var (
	errNoPlanFits  = errors.New("no plan in the catalog is the instance's")
	errProbeFailed = errors.New("the broker failed on a probe")
)

// findPlan returns the plan that the broker confirms. If there is none, the error is errInstanceFailed,
// osb.ErrBusy or errNoPlanFits.
func (p prober) findPlan(ctx context.Context) (string, error) {
	// An instance that was busy during the probes gets 409 for every plan, and may be idle by now.
	for range 2 {
		for _, plan := range p.candidates() {
			status, err := p.send(ctx, plan, nil)
			if err != nil || status != http.StatusConflict {
				return plan, err
			}
		}
		if err := p.requireIdle(ctx); err != nil {
			return "", err
		}
	}
	return "", errNoPlanFits
}

func (p prober) candidates() []string {
	var plans []string
	if p.Service != nil {
		for _, plan := range p.Service.Plans {
			plans = append(plans, plan.ID)
		}
	}
	if i := slices.Index(plans, p.Request.PlanID); i > 0 { // The likeliest first.
		plans[0], plans[i] = plans[i], plans[0]
	}
	return plans
}

func (p prober) requireIdle(ctx context.Context) error {
	state, err := p.instance.LastOperation(ctx)
	switch {
	case err != nil:
		return err
	case state == osb.Failed:
		return errInstanceFailed
	case state != osb.Succeeded:
		return osb.ErrBusy
	}
	return nil
}

// compareValues asks about the values that the plan's update schema rejects, so that sending them
// cannot change anything: about all at once and, only if some differ, about each.
func (p prober) compareValues(ctx context.Context, lesson *Lesson) error {
	plan := p.Service.Plan(p.Plan)
	values := slices.DeleteFunc(osb.OnlyValid(p.Unproven), func(v osb.Value) bool {
		parameter := plan.Root().Member(new(schema.Walk), v.Name)
		return parameter.Reason != schema.ReasonClosed && len(parameter.Violations(v.Raw)) == 0
	})
	if len(values) == 0 {
		return nil
	}
	same, err := p.askIfSame(ctx, values)
	if err != nil {
		return err
	}
	for i, v := range values {
		isSame := same
		if !same && len(values) > 1 {
			if i == maxValueProbes {
				break
			}
			isSame, err = p.askIfSame(ctx, values[i:i+1])
			if err != nil {
				return err
			}
		}
		if isSame {
			lesson.Reported = append(lesson.Reported, v)
			lesson.AcceptedWrite = true
		} else {
			lesson.Differs = append(lesson.Differs, v.Name)
		}
	}
	return nil
}

func (p prober) askIfSame(ctx context.Context, values []osb.Value) (bool, error) {
	status, err := p.send(ctx, p.Plan, values)
	if status != http.StatusConflict {
		return status != http.StatusBadRequest, err
	}
	if err := p.requireIdle(ctx); err != nil {
		return false, err
	}
	return false, osb.ErrBusy
}

type probeBody struct {
	ServiceID string `json:"service_id"`
	// PlanID is the current plan. It is set along with parameters, in case the broker takes them after all.
	PlanID   string `json:"plan_id,omitzero"`
	Previous struct {
		PlanID string `json:"plan_id"`
	} `json:"previous_values"`
	Parameters map[string]jsontext.Value `json:"parameters,omitempty"`
}

// send asks whether the instance is on this plan and has these values. It returns a success, 409, or
// 400 for a value that differs.
func (p prober) send(ctx context.Context, plan string, values []osb.Value) (int, error) {
	probe := probeBody{ServiceID: p.Request.ServiceID, Parameters: map[string]jsontext.Value{}}
	probe.Previous.PlanID = plan
	for _, v := range values {
		probe.PlanID = plan
		probe.Parameters[v.Name] = v.Raw
	}
	body, _ := json.Marshal(probe) // All of it is valid JSON.
	answer, err := p.instance.Probe(ctx, body)
	if err != nil {
		return 0, err
	}
	differs := answer.Status == http.StatusBadRequest && len(values) > 0 && answer.Reply().Error == "ValidationError"
	reply, _ := osb.Document(answer.Text())
	isSame := answer.IsSuccess() && reply.IsObject() // A gateway's page is no answer of the broker's.
	switch {
	case isSame, answer.Status == http.StatusConflict, differs:
		return answer.Status, nil
	case answer.Status/100 == 4:
		return 0, Verdict{answer}
	}
	return 0, errProbeFailed
}
