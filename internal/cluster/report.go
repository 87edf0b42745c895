package cluster

import (
	"net/http"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/osb"
)

// Report writes the Events of one update on its ServiceInstance. It does not block.
func (a *Agent) Report(r *lifecycle.Report) {
	fromElsewhere := r.Platform != "" && r.Platform != osb.Kubernetes
	if !r.Trusted || r.Observed || fromElsewhere {
		return
	}
	for _, e := range eventsOf(r) {
		e.instanceID = r.Key.Instance
		e.giveUp = time.Now().Add(mirrorLag)
		a.emit(e)
	}
}

// eventsOf names paths, never values. An update that will be tried again has no Events yet.
func eventsOf(r *lifecycle.Report) []event {
	var events []event
	add := func(severity, reason, before, names, after string) {
		if names != "" {
			events = append(events, event{severity: severity, reason: reason, message: before + names + "." + after})
		}
	}
	paths := func(action filter.Action, change filter.Change) string {
		return listPaths(r.Findings, func(f filter.Finding) bool { return f.Action == action && f.Change == change })
	}
	const newInstance = " To use another value, create a new instance."

	switch {
	case r.Status >= http.StatusOK && r.Status < http.StatusMultipleChoices:
		add(normalEvent, "ParametersStripped", "Left out of the update, since they are unchanged and can only be set at provisioning: ",
			paths(filter.Strip, filter.Unchanged), "")
		add(warningEvent, "ParametersStripped", "Left out of the update by the operator's setting, although they have changed: ",
			listPaths(r.Findings, func(f filter.Finding) bool { return f.Action == filter.Strip && f.Change.Differs() }),
			" The instance does not have the new values.")
		add(warningEvent, "ParametersUnverified", "Left out of the update by the operator's setting, without proof that they are unchanged: ",
			paths(filter.Strip, filter.Unverified), "")
		add(warningEvent, "ParametersRemoved", "Taken out of the parameters: ", listNames(r.Removed),
			" A broker that merges updates, as most do, keeps the earlier value.")
	case r.Status == http.StatusBadRequest:
		add(warningEvent, "UpdateRefused", "Changed or added, but can only be set at provisioning: ", listPaths(r.Findings, func(f filter.Finding) bool {
			return (f.Action == filter.Refuse && f.Change.Differs()) || (f.IsForwardedChange() && r.Error == filter.CodeChanged)
		}), " Undo that and apply again."+newInstance)
		if r.Unverified {
			add(warningEvent, "ParametersUnverified", "The update failed, and these provision-only parameters could not be proven unchanged: ",
				listPaths(r.Findings, func(f filter.Finding) bool { return f.Change == filter.Unverified && f.Action != filter.Strip }),
				" Ask the operator to run osb-proxy adopt.")
		}
	}
	return events
}
