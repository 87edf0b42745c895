package proxy

import (
	"errors"
	"fmt"
	"net/http"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

// advise adds a sentence on how to recover to the broker's 400. Users see only the description.
func (u *update) advise(resp *http.Response) {
	body, _ := upstream.Whole(resp)
	body, _ = osb.Decode(resp.Header, body, osb.MaxReplyBytes)
	if advised, ok := osb.AddAdvice(body, u.advice()); ok {
		upstream.Discard(resp)
		resp.Body, resp.ContentLength = upstream.NewBody(advised), -1
		for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest", "Content-Md5", "Digest", "Etag"} {
			resp.Header.Del(name)
		}
	}
}

func (u *update) advice() string {
	d := &u.decision
	switch {
	case u.call.Landed:
		return "An earlier try of this update may have reached the broker, so check the instance before you edit it again."
	case !d.MovesPlan():
		return "Nothing was changed: correct or undo the edit and apply again."
	case d.Plan == "" || d.PlanSource == filter.FromRecord && !u.mayBeTold():
		return "Nothing was changed: go back to the earlier plan and parameters and apply again."
	}
	return fmt.Sprintf("The instance is still on plan %q: set the plan back to that and apply again to recover.", clip(planName(u.service(), d.Plan)))
}

// mayBeTold reports whether the caller may learn from the record. A 400 can come before authentication.
func (u *update) mayBeTold() bool {
	if rejection, ok := errors.AsType[relay](u.screen()); ok {
		upstream.Discard(rejection.resp)
	}
	return u.trusted()
}

// planName returns the name that users know a plan by or, failing that, its id.
func planName(service *schema.Service, id string) string {
	if plan := service.Plan(id); plan != nil && plan.Name != "" {
		return plan.Name
	}
	return id
}
