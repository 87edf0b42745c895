package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// Outcomes of updates that are not a decision's.
const (
	// Opaque bodies are forwarded as they are.
	Opaque filter.Outcome = "opaque"
	// Undecided updates were answered before a decision could be acted on.
	Undecided filter.Outcome = "undecided"
	// Unknown is for observe mode, where the outcome depends on something that only enforcing finds out.
	Unknown filter.Outcome = "unknown"
)

// Outcomes lists every outcome.
var Outcomes = []filter.Outcome{filter.Untouched, filter.Filled, filter.Stripped, filter.Refused, Opaque, Undecided, Unknown}

// Bounds on one report.
const (
	maxText     = 256
	maxFindings = 100
)

// Clip bounds a caller's text for a report or a log line.
func Clip(text string) string { return osb.Clip(text, maxText) }

// Report is the account of one update that the log, the metrics, the history and Events all get.
// It holds names and ids, never a value or anything that the broker wrote.
type Report struct {
	Key store.Key
	// Name is what users call the instance, if the request says.
	Name string
	// Observed is true if the decision was not acted on.
	Observed bool
	// Trusted is false for a caller who may be a stranger, and must leave no trace but in the log and the metrics.
	Trusted bool

	ServiceID, Service   string
	PlanID, Plan         string
	PlanSource           filter.PlanSource
	TargetID, TargetPlan string
	PlanFilled           bool

	Outcome  filter.Outcome
	Findings []filter.Finding
	// Unlisted counts the findings that were left out.
	Unlisted int
	// Removed names the recorded parameters that the update leaves out. It is set only in a cluster.
	Removed []string
	// Unverified is true if the update failed while a provision-only value could not be checked.
	Unverified bool
	Notes      string

	// Status is what the caller got, or 0 for nothing, and Error the code of the proxy's own answer.
	Status, BrokerStatus int
	Error                string
	Tries, Probes        int
	FirstFailure         string

	RequestIdentity, User, TraceID string
	Platform                       osb.Platform
	Arrived                        time.Time
	Duration                       time.Duration
}

// Mode is the broker file's name for whether decisions are acted on.
func Mode(observe bool) string {
	if observe {
		return "observe"
	}
	return "enforce"
}

func (b *Broker) newReport(c *Call, identity record.Identity) *Report {
	header := c.Request.Header
	return &Report{
		Key: c.Key, Name: identity.Name, ServiceID: identity.Service, Observed: b.Config.Observe,
		Outcome: Undecided, PlanSource: filter.FromNowhere,
		RequestIdentity: Clip(osb.FirstValue(header, osb.HeaderRequestIdentity)),
		User:            Clip(osb.OriginatingUser(osb.FirstValue(header, osb.HeaderOriginatingIdentity))),
		Platform:        osb.Platform(Clip(string(c.Platform))),
		TraceID:         c.TraceID, Arrived: c.Arrived,
	}
}

// describe puts the decision that is being acted on into the report.
func (b *Broker) describe(r *Report, e *evidence, d *decision) {
	service := e.service()
	if service != nil {
		r.Service = Clip(service.Name)
	}
	if r.Name == "" && e.record != nil {
		r.Name = e.record.Name
	}
	r.Outcome = d.Outcome
	r.Findings = d.Findings
	r.PlanID = d.Plan
	r.Plan = Clip(service.PlanName(d.Plan))
	r.PlanSource = d.PlanSource
	r.PlanFilled = d.PlanFilled
	r.TargetID = ""
	r.TargetPlan = ""
	if d.MovesPlan {
		r.TargetID = e.request.PlanID
		r.TargetPlan = Clip(service.PlanName(e.request.PlanID))
	}
	if b.Platform != nil && len(e.request.Parameters) > 0 {
		r.Removed = removed(e)
	}
}

func removed(e *evidence) []string {
	sent := e.request.ParameterNames()
	known := e.record.Known()
	if e.claim != nil {
		known = *e.claim
	}
	var names []string
	for _, v := range known.Parameters.Values {
		if !slices.Contains(sent, v.Name) && len(names) < maxFindings {
			names = append(names, v.Name)
		}
	}
	return names
}

func (r *Report) addNote(text string) {
	if r.Notes != "" {
		text = r.Notes + "; " + text
	}
	r.Notes = text
}

func (r *Report) addTries(result broker.Result) {
	if result.Tries == 0 {
		return
	}
	if r.Tries > 0 && r.Notes == "" {
		r.addNote("the broker answered " + strconv.Itoa(r.BrokerStatus) + ", so the update was sent again in another form")
	}
	r.Tries += result.Tries
	r.BrokerStatus = result.Answer.StatusOrZero()
	r.FirstFailure = cmp.Or(r.FirstFailure, result.FirstFailure)
}

// ReportUnread reports an update that was answered before its body could be read.
func (b *Broker) ReportUnread(ctx context.Context, c *Call, err error) {
	c.Trusted = false
	b.finishReport(ctx, c, b.newReport(c, record.Identity{}), nil, err)
}

func (b *Broker) finishReport(ctx context.Context, c *Call, r *Report, answer *osb.Answer, err error) {
	r.Status = answer.StatusOrZero()
	if own, ok := errors.AsType[*osb.Error](err); ok {
		r.Status = own.Status
		r.Error = own.Code
		if own.Code != filter.CodeChanged {
			r.addNote(own.Description)
		}
		if own.Status == http.StatusBadRequest && r.BrokerStatus/100 == 2 { // The broker's yes was not true.
			r.Outcome = filter.Refused
		}
	}
	if ctx.Err() != nil {
		r.Status = 0
	}
	isUnverified := func(f filter.Finding) bool {
		return f.IsUnchecked() || (f.Action == filter.Refuse && f.Change == filter.Unverified)
	}
	turnedDown := r.Status == http.StatusBadRequest || r.Status == http.StatusUnprocessableEntity
	r.Unverified = turnedDown && (err != nil || answer.IsRejection()) && slices.ContainsFunc(r.Findings, isUnverified)
	r.Trusted = c.Trusted && !answer.TurnsAway()
	r.Probes = c.Probes
	r.Duration = time.Since(c.Arrived)
	r.boundFindings()
	for _, reporter := range b.Reporters {
		reporter.Report(r)
	}
}

// boundFindings cuts the findings down to what a line can hold. Refusals come first, since they are
// what the reader is looking for, and unchanged values last.
func (r *Report) boundFindings() {
	if len(r.Findings) <= maxFindings {
		return
	}
	rank := func(f filter.Finding) int {
		switch {
		case f.Action == filter.Refuse:
			return 0
		case f.Change != filter.Unchanged:
			return 1
		}
		return 2
	}
	ranked := slices.SortedStableFunc(slices.Values(r.Findings), func(a, b filter.Finding) int { return rank(a) - rank(b) })
	r.Unlisted = len(ranked) - maxFindings
	r.Findings = slices.Clone(ranked[:maxFindings])
}
