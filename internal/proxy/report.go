package proxy

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/schema"
)

var labelValues = metrics.LabelValues{
	Operations: osb.OperationNames(), Outcomes: texts(lifecycle.Outcomes), RetryCauses: texts(retry.Causes),
	RetryResults: texts(broker.Ends), CatalogResults: texts(catalog.Results),
}

func texts[T ~string](values []T) []string {
	list := make([]string, len(values))
	for i, value := range values {
		list[i] = string(value)
	}
	return list
}

// Report gives an update to the log, the metrics and the history.
func (m *mount) Report(r *lifecycle.Report) {
	m.log.Info("decision", zap.Inline(r))
	m.countUpdate(r)
	if r.Trusted {
		m.proxy.Ledger.AddHistory(r.Key, r)
	}
}

func (m *mount) countUpdate(r *lifecycle.Report) {
	m.metrics.Update(string(r.Outcome), r.Status)
	if r.Unverified {
		m.metrics.UnverifiedUpdates.Inc()
	}
	for _, f := range r.Findings {
		stripped := f.Action == filter.Strip && r.Outcome == filter.Stripped
		if f.Action == filter.Refuse {
			m.metrics.Refused.Inc(f.Name)
		}
		if stripped {
			m.metrics.Stripped.Inc(f.Name)
		}
		if stripped && f.Change == filter.Unverified {
			m.metrics.UnverifiedStrips.Inc()
		}
	}
}

func logFields(s *broker.Session, more ...zap.Field) []zap.Field {
	return append([]zap.Field{
		zap.Stringer("operation", s.Route.Operation), zap.String("instance", lifecycle.Clip(s.Route.Instance)),
		zap.String("request_identity", lifecycle.Clip(s.Request.Header.Get(osb.HeaderRequestIdentity))),
	}, more...)
}

// Retrying logs and counts a retry.
func (m *mount) Retrying(s *broker.Session, r *broker.Result, cause retry.Cause, waited time.Duration, own bool) {
	m.metrics.Retry(string(cause))
	m.log.Info("retry", logFields(s, zap.Int("try", r.Tries+1), zap.String("cause", string(cause)),
		zap.String("failure", r.LastFailure), zap.String("first_failure", r.FirstFailure),
		zap.Bool("own_request", own), zap.Int64("waited_ms", waited.Milliseconds()))...)
}

// Ended logs and counts a request whose tries are over.
func (m *mount) Ended(s *broker.Session, r *broker.Result) {
	if r.End != "" {
		m.metrics.Retried(string(r.End))
	}
	if r.End != broker.Recovered {
		m.log.Warn("no more tries", logFields(s, zap.String("result", string(cmp.Or(r.End, "not_retried"))),
			zap.Int("tries", r.Tries), zap.String("first_failure", r.FirstFailure), zap.String("last_failure", r.LastFailure))...)
	}
}

func (m *mount) reportCatalog(result catalog.Result, read *schema.Catalog) {
	m.metrics.Catalog(string(result), result == catalog.Changed || result == catalog.Unchanged)
	if result == catalog.Changed {
		m.log.Info("catalog learned", zap.Int("services", len(read.Services)))
		m.checkRules()
	}
	if result == catalog.Unreadable {
		m.log.Warn("the catalog is not OSB JSON of up to 8 MiB; the last good copy and the rules still apply")
	}
}
