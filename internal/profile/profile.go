// Package profile holds everything that is particular to one kind of broker.
package profile

import (
	"slices"

	"osb-proxy/internal/schema"
)

// Names of the profiles in a broker file.
const (
	Auto    = "auto"
	Generic = "generic"
	OSBA    = "osba"
)

// Profile says how a broker departs from what can be assumed of any. The zero value assumes nothing.
type Profile struct {
	Name string
	// Deduplicates: a repeated request never starts a second run, creates included.
	Deduplicates bool
	// AnswersProbes: an update that changes nothing gets 200 before any validation, and one with the
	// wrong previous_values.plan_id gets 409. So updates can ask about the plan and about values.
	AnswersProbes bool
	// ValueRejected is the error code with which a probe says that a value differs.
	ValueRejected string
	// NeedsPlanID: a changing update without plan_id crashes the handler.
	NeedsPlanID bool
	// MovesPlanOnlyWithWork: a plan change is saved only by an update that starts a run.
	MovesPlanOnlyWithWork bool
	// FailureIsFinal: after a failed operation, every update gets 409 for ever.
	FailureIsFinal bool
	// PollTokens are the operation tokens to poll with when the real one is not at hand.
	PollTokens []string
}

var (
	generic = &Profile{Name: Generic, PollTokens: []string{""}}
	osba    = &Profile{
		Name: OSBA, Deduplicates: true, AnswersProbes: true, NeedsPlanID: true, MovesPlanOnlyWithWork: true,
		FailureIsFinal: true, ValueRejected: "ValidationError", PollTokens: []string{"updating", "provisioning"},
	}
)

// Select returns the named profile. Auto recognises a broker by its service ids, which are globally
// unique: the request's, if it names one, since a catalog may gather the services of several brokers.
func Select(name, serviceID string, catalog *schema.Catalog) *Profile {
	isOSBA := func(s *schema.Service) bool { return osbaServices[s.ID] }
	switch {
	case name == OSBA:
		return osba
	case name == Generic:
		return generic
	case osbaServices[serviceID], serviceID == "" && catalog != nil && slices.ContainsFunc(catalog.Services, isOSBA):
		return osba
	}
	return generic
}
