package record

import (
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
)

// Claim is what a platform says that the broker last accepted for an instance.
type Claim struct {
	Service string `json:"service"`
	Plan    string `json:"plan"`
	// Parameters is a JSON object, or empty.
	Parameters jsontext.Value `json:"parameters,omitzero"`
	// Unknown names the members of Parameters whose values are placeholders.
	Unknown []string `json:"unknown,omitzero"`
	// Complete is true if the instance has no other parameters.
	Complete bool `json:"complete,omitzero"`
}

// State fingerprints the claim.
func (c Claim) State(f Fingerprinter) State {
	document, _ := osb.Document(c.Parameters) // What cannot be read claims nothing.
	parameters, readable := document.Children()
	complete := c.Complete && (readable || len(c.Parameters) == 0)
	set := Snapshot{Fingerprinter: f, Complete: complete}.Of(parameters)
	return State{Plan: c.Plan, Parameters: set.WithUnknown(c.Unknown)}
}
