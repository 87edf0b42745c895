package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/schema"
)

// Bounds on one log line.
const (
	maxText     = 256
	maxFindings = 100
)

func clip(text string) string { return osb.Clip(text, maxText) }

// report is the account of one update that the log, the metrics and the history all get.
// It holds names and ids, never a value or anything that the broker wrote.
type report struct {
	at       time.Time
	duration time.Duration
	instance string
	mode     string

	serviceID, service   string
	planID, plan         string
	planSource           filter.PlanSource
	targetID, targetPlan string
	planFilled           bool

	outcome  filter.Outcome
	findings findings
	unlisted int
	notes    string
	own      string // The code of the proxy's own answer.

	status, brokerStatus int
	tries, probes        int
	firstFailure         string

	requestIdentity, platform, user, traceID string
}

func newReport(x *exchange) *report {
	platform, user := osb.OriginatingUser(x.r.Header.Get(osb.HeaderOriginatingIdentity))
	return &report{
		at: x.start, instance: clip(x.route.Instance), mode: x.broker.mode, outcome: metrics.Undecided, planSource: filter.FromNowhere,
		requestIdentity: clip(x.r.Header.Get(osb.HeaderRequestIdentity)), platform: clip(platform), user: clip(user),
	}
}

// describe takes what it can from a request and, unless they are nil, from its catalog and decision.
func (r *report) describe(request *osb.Request, catalog *schema.Catalog, d *filter.Decision) {
	service := catalog.Service(request.ServiceID)
	if r.serviceID = clip(request.ServiceID); service != nil {
		r.service = service.Name
	}
	if d == nil {
		return
	}
	r.planID, r.plan, r.planSource = clip(d.Plan), clip(planName(service, d.Plan)), d.PlanSource
	r.planFilled, r.findings, r.targetID, r.targetPlan = d.PlanFilled, d.Findings, "", ""
	if d.MovesPlan() {
		r.targetID, r.targetPlan = clip(request.PlanID), clip(planName(service, request.PlanID))
	}
}

func (r *report) note(text string) {
	if r.notes != "" {
		text = r.notes + "; " + text
	}
	r.notes = text
}

func (r *report) sent(call *retry.Call, status int) {
	r.tries, r.brokerStatus, r.firstFailure = r.tries+call.Tries, status, cmp.Or(r.firstFailure, call.FirstFailure)
}

func (x *exchange) finishReport(status int, err error) {
	r := x.report
	r.status, r.duration = status, time.Since(x.start)
	if own, ok := errors.AsType[*osb.Error](err); ok {
		if r.own = own.Code; r.outcome != filter.Refused {
			r.note(own.Description)
		}
	} else if err != nil {
		r.brokerStatus = status
		r.note(err.Error())
	}
	if r.outcome == metrics.Undecided { // Nothing was done about them.
		r.findings, r.planFilled = nil, false
	}
	x.broker.metrics.Update(r.outcome, status, r.findings)
	r.bound()
	x.broker.log.Info("decision", zap.Inline(r))
	if x.standing() >= readsCatalog && !turnsAway(status) {
		x.ledger().Note(x.key, r)
	}
}

// bound cuts the findings down to what a line can hold, and lets go of the memory of the rest.
func (r *report) bound() {
	if len(r.findings) > maxFindings {
		// Refusals come first: they are what the reader is looking for.
		listed := slices.Clone(r.findings)
		slices.SortStableFunc(listed, func(a, b filter.Finding) int { return rank(a) - rank(b) })
		r.findings, r.unlisted = slices.Clone(listed[:maxFindings]), len(listed)-maxFindings
	}
}

func rank(f filter.Finding) int {
	switch {
	case f.Action == filter.Refuse:
		return 0
	case !f.Change.Same():
		return 1
	}
	return 2
}

// MarshalLogObject writes the fields of the decision line. docs/decisions.md lists them.
func (r *report) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	text := func(key, value string) {
		if value != "" {
			enc.AddString(key, value)
		}
	}
	count := func(key string, value int) {
		if value != 0 {
			enc.AddInt(key, value)
		}
	}
	text("instance", r.instance)
	text("mode", r.mode)
	text("outcome", string(r.outcome))
	text("service", r.service)
	text("service_id", r.serviceID)
	text("plan", r.plan)
	text("plan_id", r.planID)
	text("plan_source", string(r.planSource))
	enc.AddBool("plan_filled", r.planFilled)
	text("target_plan", r.targetPlan)
	text("target_plan_id", r.targetID)
	err := enc.AddArray("parameters", &r.findings)
	count("parameters_unlisted", r.unlisted)
	enc.AddInt("status", r.status)
	count("broker_status", r.brokerStatus)
	text("error", r.own)
	enc.AddInt("tries", r.tries)
	count("probes", r.probes)
	text("first_failure", r.firstFailure)
	text("note", r.notes)
	text("request_identity", r.requestIdentity)
	text("platform", r.platform)
	text("user", r.user)
	text("trace_id", r.traceID)
	enc.AddFloat64("duration_ms", float64(r.duration.Microseconds())/1000)
	return err
}

type findings []filter.Finding

func (fs *findings) MarshalLogArray(enc zapcore.ArrayEncoder) error {
	for i := range *fs {
		if err := enc.AppendObject((*finding)(&(*fs)[i])); err != nil {
			return err
		}
	}
	return nil
}

type finding filter.Finding

func (f *finding) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("path", f.Path)
	enc.AddString("action", string(f.Action))
	enc.AddString("class", f.Class)
	enc.AddString("value", string(f.Change))
	enc.AddString("reason", f.Reason)
	return nil
}

var historyEncoder = zapcore.NewJSONEncoder(zapcore.EncoderConfig{TimeKey: "ts", EncodeTime: zapcore.RFC3339NanoTimeEncoder, SkipLineEnding: true})

// JSON is the report as the history keeps it.
func (r *report) JSON() []byte {
	line, _ := historyEncoder.EncodeEntry(zapcore.Entry{Time: r.at.UTC()}, []zap.Field{zap.Inline(r)}) // It writes to memory.
	defer line.Free()
	return bytes.Clone(line.Bytes())
}
