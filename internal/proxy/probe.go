package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// maxValueProbes bounds the probes that single out changed values.
const maxValueProbes = 32

// errProbeConflict is a 409 to a probe, which proves nothing: the instance may be busy or failed.
var errProbeConflict = errors.New("the broker answered a probe with 409")

// probe learns the plan, and whether forbidden values have changed, from updates that change nothing.
func (u *update) probe() error {
	if u.decision.Plan == "" {
		plan, err := u.probePlan()
		if plan == "" && err == nil && !u.lacksPlan() && !u.decision.Has(unverified) {
			u.probed = true // The update can go as it is, and the broker will say what is wrong.
			return nil
		}
		if err != nil || plan == "" {
			return cmp.Or(err, errProbeConflict)
		}
		u.learned(record.State{Plan: plan}, filter.FromProbe)
	}
	values := u.decision.Probeable
	if len(values) == 0 {
		u.probed = true
		return nil
	}
	same, differs, err := u.probeValues(values)
	if err != nil {
		return err
	}
	u.probed, u.in.Differs = true, differs
	// The broker has confirmed the plan too, or it would have answered 409.
	u.learned(record.State{Plan: u.decision.Plan, Parameters: record.Snapshot{Fingerprinter: u.in.Fingerprinter}.Of(same)}, filter.FromProbe)
	return nil
}

// probePlan returns the plan that the broker confirms, or "".
func (u *update) probePlan() (string, error) {
	service := u.service()
	if service == nil {
		return "", nil
	}
	var candidates []string
	for _, plan := range service.Plans {
		if candidates = append(candidates, plan.ID); plan.ID == u.in.Request.PlanID {
			slices.Reverse(candidates) // The likeliest first.
		}
	}
	for _, plan := range candidates {
		if code, err := u.sendProbe(plan, nil); err != nil || code != http.StatusConflict {
			return plan, err
		}
	}
	return "", nil
}

// probeValues asks about all values at once and, only if some differ, about each.
func (u *update) probeValues(values []osb.Value) (same []osb.Value, differs []string, err error) {
	code, err := u.sendProbe(u.decision.Plan, values)
	switch {
	case err != nil:
		return nil, nil, err
	case code == http.StatusConflict:
		return nil, nil, errProbeConflict
	case code != http.StatusBadRequest:
		return values, nil, nil
	}
	for i, v := range values {
		matched := []osb.Value(nil)
		if len(values) > 1 && i < maxValueProbes {
			if matched, _, err = u.probeValues(values[i : i+1]); err != nil {
				return nil, nil, err
			}
		}
		if same = append(same, matched...); matched == nil {
			differs = append(differs, v.Name)
		}
	}
	return same, differs, nil
}

// probeBody is an update that changes nothing.
type probeBody struct {
	ServiceID string `json:"service_id"`
	// PlanID is the current plan. It is set along with parameters, in case the broker takes them after all.
	PlanID   string `json:"plan_id,omitzero"`
	Previous struct {
		PlanID string `json:"plan_id"`
	} `json:"previous_values"`
	Parameters map[string]jsontext.Value `json:"parameters,omitempty"`
}

// sendProbe returns the answer's status if that is a success, 409 or, for values, 400.
func (u *update) sendProbe(plan string, values []osb.Value) (int, error) {
	probe := probeBody{ServiceID: u.in.Request.ServiceID, Parameters: map[string]jsontext.Value{}}
	probe.Previous.PlanID = plan
	for _, v := range values {
		probe.PlanID, probe.Parameters[v.Name] = plan, v.Raw
	}
	body, _ := json.Marshal(probe) // All of it came from valid JSON.
	header, call := u.ownHeader(), u.terms(true)
	header.Set("Content-Type", "application/json")
	call.Probe = true
	u.report.probes++
	resp, err := u.send(u.ctx, outgoing{method: http.MethodPatch, path: u.path, query: u.r.URL.RawQuery, header: header, body: body}, &call)
	code := status(resp)
	// Any 4xx but that about a value is what the update itself would get.
	differs := code == http.StatusBadRequest && len(values) > 0 && upstream.Reply(resp).Error == u.profile.ValueRejected
	if code/100 == 4 && code != http.StatusConflict && !differs && !retry.Passing(resp, err) {
		return 0, relay{resp}
	}
	upstream.Discard(resp)
	if code/100 != 2 && code != http.StatusConflict && !differs {
		return 0, errUnlearned
	}
	return code, nil
}
