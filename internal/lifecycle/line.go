package lifecycle

import (
	"bytes"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"osb-proxy/internal/filter"
)

// MarshalLogObject writes the fields of the decision line. docs/reference.md lists them.
func (r *Report) MarshalLogObject(enc zapcore.ObjectEncoder) error {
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
	text("instance", Clip(r.Key.Instance))
	text("name", r.Name)
	text("mode", Mode(r.Observed))
	text("outcome", string(r.Outcome))
	text("service", r.Service)
	text("service_id", r.ServiceID)
	text("plan", r.Plan)
	text("plan_id", r.PlanID)
	text("plan_source", string(r.PlanSource))
	enc.AddBool("plan_filled", r.PlanFilled)
	text("target_plan", r.TargetPlan)
	text("target_plan_id", r.TargetID)
	err := enc.AddArray("parameters", (*findings)(&r.Findings))
	count("parameters_unlisted", r.Unlisted)
	enc.AddInt("status", r.Status)
	count("broker_status", r.BrokerStatus)
	text("error", r.Error)
	enc.AddInt("tries", r.Tries)
	count("probes", r.Probes)
	text("first_failure", r.FirstFailure)
	text("note", r.Notes)
	text("request_identity", r.RequestIdentity)
	text("platform", string(r.Platform))
	text("user", r.User)
	text("trace_id", r.TraceID)
	enc.AddFloat64("duration_ms", float64(r.Duration.Microseconds())/1000)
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
func (r *Report) JSON() []byte {
	line, _ := historyEncoder.EncodeEntry(zapcore.Entry{Time: r.Arrived.UTC()}, []zap.Field{zap.Inline(r)}) // It writes to memory.
	defer line.Free()
	return bytes.Clone(line.Bytes())
}
