package servicecatalog

import (
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Baseline is an instance as an edit finds it. It is far smaller than the Instance.
type Baseline struct {
	class, plan naming
	parameters  jsontext.Value
	// checksum is empty for a manifest, whose Secrets' values can therefore not be proven.
	checksum string
	complete bool
}

// Baseline returns what the broker last accepted or, for a manifest, what the spec says.
func (i *Instance) Baseline() *Baseline {
	accepted := i.Status.Accepted
	if accepted == nil {
		complete := len(i.Spec.ParametersFrom) == 0
		return &Baseline{class: i.Spec.class(), plan: i.Spec.plan(), parameters: compact(i.Spec.Parameters), complete: complete}
	}
	return &Baseline{
		class:      i.Spec.class(),
		plan:       naming{id: accepted.ID(), name: accepted.Name()},
		parameters: compact(accepted.Parameters),
		checksum:   accepted.Checksum,
		complete:   i.AcceptedClaim(nil).Complete,
	}
}

// Edit returns the edit that leads to after's spec. catalog and secrets may be nil.
func (b *Baseline) Edit(after *Instance, catalog *schema.Catalog, secrets Secrets) explain.Edit {
	spec := &after.Spec
	edit := explain.Edit{Parameters: spec.Parameters, Partial: len(spec.ParametersFrom) > 0, Declarative: true}
	if edit.Partial && b.checksum != "" {
		if all, found := secrets.merge(after.Metadata.Namespace, spec.ParametersFrom, spec.Parameters); found {
			edit.Parameters = all
			edit.Partial = false
		}
	}
	edit.Before = (&Properties{Parameters: b.parameters, Checksum: b.checksum}).Claim(edit.Parameters)
	edit.SecretChanged = !edit.Partial && len(edit.Before.Unknown) == 1 // Nothing else can have failed the checksum.
	edit.Before.Complete = b.complete
	edit.Before.Service = b.class.serviceIn(catalog)
	edit.Service = spec.class().serviceIn(catalog)
	service := catalog.Service(edit.Before.Service)
	edit.Before.Plan = b.plan.planIn(service)
	if !spec.plan().matches(b.plan.id, b.plan.name) {
		edit.Plan = spec.plan().planIn(service)
	}
	return edit
}

// ChangedNames lists the parameters that after adds, or shows to be different.
func ChangedNames(before, after jsontext.Value) []string {
	var names []string
	earlier := byName(before)
	for _, now := range Members(after) {
		was, existed := earlier[now.Name]
		if !existed || (!isRedacted(was) && !record.SameJSON(was.Raw, now.Raw)) {
			names = append(names, now.Name)
		}
	}
	return names
}

func byName(parameters jsontext.Value) map[string]osb.Value {
	members := map[string]osb.Value{}
	for _, member := range Members(parameters) {
		members[member.Name] = member
	}
	return members
}
