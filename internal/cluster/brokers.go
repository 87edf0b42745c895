package cluster

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"osb-proxy/internal/config"
)

// RegistrationsChanged signals that Configure should be called again.
func (a *Agent) RegistrationsChanged() <-chan struct{} { return a.registrationsChanged }

func (a *Agent) signalRegistrations() {
	select {
	case a.registrationsChanged <- struct{}{}:
	default:
	}
}

// AwaitRegistrations returns once they have been listed, or that has failed, or ctx has ended.
func (a *Agent) AwaitRegistrations(ctx context.Context) {
	_ = a.registrations.cluster.awaitList(ctx) // The mirror logs its faults.
	_ = a.registrations.namespaced.awaitList(ctx)
}

// Configure tells the agent which brokers are served, and reports what has changed about their
// registrations. It returns the brokers, each trusting its registration's caBundle.
// It is not safe for concurrent use with itself.
func (a *Agent) Configure(brokers []*config.Broker) []*config.Broker {
	a.brokers.Store(&brokers)
	faults := map[string]fault{}
	trusting := make([]*config.Broker, len(brokers))
	for i, b := range brokers {
		trusting[i] = b
		r, _ := a.registrations.get(b.RegisteredAs)
		if r != nil {
			trusting[i] = b.WithExtraCAs(r.Spec.CABundle)
		} else if a.registrations.of(b.RegisteredAs).err() != nil {
			continue // It is not known whether there is one.
		}
		faults[b.Name] = r.faultFor(b)
		a.reportRegistration(b, r, faults[b.Name])
	}
	a.faults = faults
	return trusting
}

func (a *Agent) reportRegistration(b *config.Broker, r *registration, now fault) {
	a.Metrics.detached.WithLabelValues(b.Name).Set(asGauge(now == pointsElsewhere || now == distrustsProxy))
	before, seen := a.faults[b.Name]
	if seen && before == now {
		return
	}
	log := a.Log.With(zap.String("broker", b.Name), zap.String("registration", b.RegisteredAs))
	var problem string
	switch now {
	case noFault:
		log.Info("the registration points at the proxy")
		return
	case notRegistered:
		log.Warn("the cluster has no such registration; if the broker is registered under another name, set registered_as")
		return
	case pointsElsewhere:
		problem = "The registration does not point at osb-proxy, so updates go to the broker unfiltered."
	case distrustsProxy:
		problem = "The registration's caBundle no longer holds osb-proxy's authority, so Service Catalog cannot reach the broker."
	}
	message := fmt.Sprintf("%s To mend it, run: osb-proxy attach %s -n %s", problem, b.RegisteredAs, a.Client.Namespace)
	log.Warn("the registration does not lead to the proxy", zap.String("problem", message))
	wasAttached := (seen && before == noFault) || r.attachment() != nil
	if wasAttached {
		a.emit(event{about: r.ref(), severity: warningEvent, reason: "ProxyDetached", message: message})
	}
}

// brokerBehind returns the broker whose requests come through the proxy under this registration, or nil.
func (a *Agent) brokerBehind(name string) *config.Broker {
	r, _ := a.registrations.get(name)
	for _, b := range *a.brokers.Load() {
		if b.RegisteredAs == name && r.faultFor(b) != pointsElsewhere {
			return b
		}
	}
	return nil
}
