package profile

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
)

// osba is Open Service Broker for Azure. It has no GET, but it answers an update that changes nothing
// with 200 before it validates anything, and one with the wrong previous_values.plan_id with 409.
// So it can be probed.
type osba struct{ generic }

var osbaTraits = Traits{
	Traits:       filter.Traits{ChecksPlan: true, NeedsPlan: true},
	Deduplicates: true, PollTokens: []string{"updating", "provisioning"}, IgnoresLonePlanChange: true,
}

func (osba) Name() string            { return "osba" }
func (osba) Recognises(c Clues) bool { return osbaServices[c.ServiceID] }
func (osba) Traits() Traits          { return osbaTraits }

// The error codes of the refusals that only this profile gives.
const (
	CodePlanUnknown       = "PlanUnknown"
	CodeInstanceFailed    = "InstanceFailedAtBroker"
	CodePlanMismatch      = "PlanMismatch"
	CodePlanChangeIgnored = "PlanChangeIgnored"
)

var (
	errPlanUnknown = osb.Refusal(CodePlanUnknown, "This broker needs the instance's plan with every change. The update names none, "+
		"and no plan in the catalog is the instance's. Nothing was changed. Ask the operator to run osb-proxy adopt, then apply again.")
	errInstanceFailed = &osb.Error{
		Status: http.StatusBadRequest, Code: CodeInstanceFailed, UpdateRepeatable: new(false),
		Description: "This instance's last operation failed, and the broker turns down every update after that. " +
			"Create a new instance and move the data before you delete this one, or ask the broker's operator to reset its state.",
	}
)

// Learn probes for the plan, and then for the values.
func (osba) Learn(ctx context.Context, instance Instance, q Question) (Lesson, error) {
	if q.Service == nil || len(q.Request.Parameters) == 0 {
		return Lesson{}, nil
	}
	p := prober{instance, q}
	var lesson Lesson
	if p.Plan == "" {
		plan, err := p.findPlan(ctx)
		if errors.Is(err, errNoPlanFits) && q.Request.PlanID == "" {
			return Lesson{}, errPlanUnknown
		}
		if err != nil {
			return Lesson{}, unlessUnfit(err)
		}
		p.Plan = plan
		lesson = planLesson(plan)
	}
	err := p.compareValues(ctx, &lesson)
	return lesson, err
}

func planLesson(plan string) Lesson {
	return Lesson{Plan: plan, PlanSource: filter.FromProbe, AcceptedWrite: true}
}

// unlessUnfit drops errNoPlanFits, for where the broker's own answer can stand.
func unlessUnfit(err error) error {
	if errors.Is(err, errNoPlanFits) {
		return nil
	}
	return err
}

// Review finds out what a 409 means, and whether a success has ignored a plan change.
func (osba) Review(ctx context.Context, instance Instance, q Question, a Attempt) (Lesson, error) {
	p := prober{instance, q}
	movesPlan := q.Request.PlanID != "" && q.Request.PlanID != q.Plan
	switch {
	case a.Answer.Status == http.StatusConflict:
		return p.explainConflict(ctx, movesPlan && a.MayHaveLanded)
	case a.Answer.Status == http.StatusOK && movesPlan:
		return Lesson{}, p.checkPlanMoved(ctx)
	case a.Answer.Status == http.StatusAccepted && movesPlan:
		return Lesson{}, p.checkRunStarted(ctx, a.Edits)
	}
	return Lesson{}, nil
}

// explainConflict tells a wrong plan from a busy or a failed instance. If it learns nothing, the 409 stands.
func (p prober) explainConflict(ctx context.Context, mayHaveMoved bool) (Lesson, error) {
	plan, err := p.findPlan(ctx)
	request := p.Request
	switch {
	case errors.Is(err, osb.ErrBusy) && mayHaveMoved:
		// The try whose reply was lost may have moved the plan. The broker agrees only if it has.
		return Lesson{Plan: request.PlanID, PlanSource: filter.FromProbe}, nil
	case errors.Is(err, errInstanceFailed):
		return Lesson{}, err
	case err != nil:
		return Lesson{}, nil //nolint:nilerr // The 409 says as much.
	}
	// Going to the real plan, or asking for nothing, is safe. Any other update from a platform that
	// believes in another plan was written for a plan that the instance is not on.
	harmless := request.PlanID == plan || (request.PlanID == "" && len(request.Parameters) == 0)
	if request.PreviousPlanID == "" || request.PreviousPlanID == plan || harmless {
		return planLesson(plan), nil
	}
	return Lesson{}, osb.Refusal(CodePlanMismatch, fmt.Sprintf("The broker has this instance on plan %q, not %q: it ignores a plan change "+
		"that comes without a parameter change. Nothing was changed. Set the plan back to %[1]q and apply again; "+
		"to move, change the plan and a parameter together.", p.Service.PlanName(plan), p.Service.PlanName(request.PreviousPlanID)))
}

// checkPlanMoved refuses an update that got 200, and so changed nothing, unless its plan is the instance's.
func (p prober) checkPlanMoved(ctx context.Context) error {
	status, err := p.send(ctx, p.Request.PlanID, nil)
	if status != http.StatusConflict {
		return err
	}
	return osb.Refusal(CodePlanChangeIgnored, "This broker says yes to a plan change that comes without a parameter change, and ignores it. "+
		"Nothing was changed. Set the plan back, or change a parameter together with the plan, and apply again.")
}

// checkRunStarted returns osb.ErrBusy if a 202 was about a run with the same parameters that was already
// going, and so did not save the plan. The parameters have just been accepted, so they change nothing.
func (p prober) checkRunStarted(ctx context.Context, edits osb.Edits) error {
	sent, err := osb.ParseRequest(edits.Apply(p.Request.Body))
	if err != nil {
		return nil //nolint:nilerr // Without proof, the 202 stands.
	}
	if status, _ := p.send(ctx, p.Request.PlanID, osb.OnlyValid(sent.Parameters)); status != http.StatusConflict {
		return nil
	}
	if state, _ := p.instance.LastOperation(ctx); state == osb.Failed { // That is a 409 too, and the run may be ours.
		return nil
	}
	return osb.ErrBusy
}
