// Package profile holds everything that is particular to one kind of broker: how to learn about an
// instance, and what its answers mean. To add a broker, embed generic in a new file, override what
// differs, and add a row to profiles.
package profile

import (
	"context"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// Auto is the name under which a broker file leaves the choice to Select.
const Auto = "auto"

// profiles is in the order in which Auto tries them.
var profiles = []Profile{osba{}, cloudServiceBroker{}, kyma{}, generic{}}

// Profile is how one kind of broker behaves.
type Profile interface {
	// Name is the profile's name in a broker file.
	Name() string
	// Recognises reports whether the clues point at this kind of broker.
	Recognises(Clues) bool
	Traits() Traits

	// Learn asks the broker about an instance's plan and values. Its error is an *osb.Error or a Verdict that the
	// caller is to get, or a fault that may pass.
	Learn(context.Context, Instance, Question) (Lesson, error)
	// Review looks into an answer to an update that may not mean what it says. Its errors are as Learn's.
	Review(context.Context, Instance, Question, Attempt) (Lesson, error)
	// Rejection says what the description of a rejection means for the request's top-level keys.
	Rejection(description string, keys []string) filter.Rejection
	// Hopeless reports whether an error that is no rejection shows that an update can never succeed.
	// advice is for its user, and may be empty.
	Hopeless(*osb.Request, *osb.Answer) (advice string, hopeless bool)
}

// Traits are the ways in which a broker departs from what can be assumed of any.
type Traits struct {
	filter.Traits
	// Deduplicates: a repeated request never starts a second run, creates included.
	Deduplicates bool
	// PollTokens are the operation tokens to poll with when the real one is not at hand.
	PollTokens []string
	// ReportsExactly: a GET returns the parameters as they were sent, so one that contradicts the
	// record puts the record in doubt.
	ReportsExactly bool
	// IgnoresLonePlanChange: it says yes to a plan change that changes no parameter, and does nothing.
	IgnoresLonePlanChange bool
}

// Clues is what a broker can be recognised by. Any of them may be missing.
type Clues struct {
	// ServiceID is globally unique. It goes by the request, since a catalog may gather several brokers.
	ServiceID string
	// Description is that of an error that the broker has just given.
	Description string
}

// Instance is one instance at the broker, reached with the caller's credentials.
// Each error is a fault that may pass.
type Instance interface {
	// Fetch returns no answer and no error if the broker cannot be expected to give one.
	Fetch(context.Context) (*osb.Answer, error)
	LastOperation(context.Context) (state string, err error)
	// Probe sends an update, which the profile must know to change nothing.
	Probe(ctx context.Context, body []byte) (*osb.Answer, error)
}

// Question is an update, and what is not known about it.
type Question struct {
	Request *osb.Request
	// Service is nil if the catalog lacks it.
	Service *schema.Service
	// Plan is the current plan, or "" if it is unknown.
	Plan string
	// Unproven is the request's parameters that there is no proof about.
	Unproven []osb.Value
}

// Attempt is how an update fared.
type Attempt struct {
	// Edits turn the request into what was sent.
	Edits  osb.Edits
	Answer *osb.Answer
	// MayHaveLanded is true if the broker may have acted on an earlier try.
	MayHaveLanded bool
}

// Lesson is what a broker has said about an instance. The zero value says nothing.
type Lesson struct {
	Plan       string
	PlanSource filter.PlanSource
	// Reported is parameters as the broker has them. One proves a value unchanged if it is equal.
	Reported []osb.Value
	// Differs names the parameters that the broker has proven changed.
	Differs []string
	// AcceptedWrite is true if the broker has accepted a probe from the caller.
	AcceptedWrite bool
	// ServerError is true if the broker has answered the question with 500.
	ServerError bool
}

// Names lists what a broker file may give as its profile.
func Names() []string {
	names := []string{Auto}
	for _, p := range profiles {
		names = append(names, p.Name())
	}
	return names
}

// Select returns the named profile or, for Auto, the first that recognises the clues.
func Select(name string, clues Clues) Profile {
	for _, p := range profiles {
		if p.Name() == name || (name == Auto && p.Recognises(clues)) {
			return p
		}
	}
	return generic{}
}

// IsGeneric reports whether p assumes nothing of the broker.
func IsGeneric(p Profile) bool { return p == generic{} }
