package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/upstream"
)

var (
	errPlanUnknown = osb.Refusal("PlanUnknown", "This broker needs the instance's plan with every change. The update names none, "+
		"and no plan in the catalog is the instance's. Nothing was changed. Ask the operator to run osb-proxy adopt, then apply again.")
	errInstanceFailed = &osb.Error{
		Status: http.StatusBadRequest, Code: "InstanceFailedAtBroker", UpdateRepeatable: new(false),
		Description: "This instance's last operation failed, and the broker turns down every update after that. Nothing was changed. " +
			"Create a new instance and move the data before you delete this one, or ask the broker's operator to reset its state.",
	}
)

// resolveConflict finds out why the broker answered 409. It returns nil if the decision has been
// revised and is worth acting on, and errBusy if the 409 should stand.
func (u *update) resolveConflict() error {
	state, err := u.lastState()
	request := u.in.Request
	switch {
	case err != nil:
		return err
	case state == osb.Failed && u.profile.FailureIsFinal:
		return errInstanceFailed
	case state == osb.InProgress && u.call.Landed && u.decision.MovesPlan():
		// The try whose reply was lost may have moved the plan. The broker agrees only if it has.
		return u.correctPlan(request.PlanID, false)
	case state != osb.Succeeded:
		return errBusy
	}
	plan, err := u.probePlan()
	switch {
	case err != nil:
		return err
	case plan != "":
		return u.correctPlan(plan, true)
	case u.decision.Plan != "" || u.probed:
		return errBusy
	}
	// The instance may have been busy during the probes. Only if it is still idle is its plan not in the catalog.
	if state, err = u.lastState(); err != nil || state != osb.Succeeded {
		return cmp.Or[error](err, errBusy)
	}
	u.probed = true
	return nil
}

// correctPlan decides again for the plan that the instance is really on.
func (u *update) correctPlan(plan string, confirmed bool) error {
	request := u.in.Request
	if u.decision.Plan != "" && plan != u.decision.Plan {
		u.report.note("the broker has the instance on another plan than " + string(u.decision.PlanSource) + " said")
	}
	u.read()
	u.in.Known.Plan, u.in.KnownFrom, u.in.CorrectPlan = plan, filter.FromProbe, request.PreviousPlanID != ""
	if !confirmed {
		u.decide()
		return nil
	}
	now := time.Now()
	u.amend(func(r *record.Record) *record.Record { return r.OnPlan(request.ServiceID, plan, now) })
	// The platform believes in another plan. Going to the real one, or asking for nothing, is safe;
	// any other update was written for a plan that the instance is not on.
	harmless := request.PlanID == plan || request.PlanID == "" && len(request.Parameters) == 0
	if request.PreviousPlanID == "" || request.PreviousPlanID == plan || harmless {
		return nil
	}
	return osb.Refusal("PlanMismatch", fmt.Sprintf("The broker has this instance on plan %q, not %q: it ignores a plan change that comes "+
		"without a parameter change. Nothing was changed. Set the plan back to %[1]q and apply again; to move, change the plan and a parameter together.",
		planName(u.service(), plan), clip(planName(u.service(), request.PreviousPlanID))))
}

// lastState returns the state of the instance's last operation, or "" if the broker does not say.
func (u *update) lastState() (string, error) {
	for _, token := range u.profile.PollTokens {
		resp, err := u.askState(token, true)
		if err != nil {
			return "", errBusy
		}
		if turnsAway(resp.StatusCode) {
			return "", relay{resp}
		}
		state := upstream.Reply(resp).State
		if upstream.Discard(resp); state != "" {
			return state, nil
		}
	}
	return "", nil
}
