package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"

	"osb-proxy/internal/record"
)

// maxCredentials is how many are remembered for one broker. The oldest has to be earned again.
const maxCredentials = 64

// trust holds the credentials with which each broker has accepted a write, as keyed fingerprints.
type trust struct {
	mu      sync.RWMutex
	brokers map[string][]record.Fingerprint
	// unwritten is the changes that the store does not have yet.
	unwritten map[grant]bool
}

type grant struct {
	broker     string
	credential record.Fingerprint
}

// Trusts reports whether this process knows that the broker has accepted a write with the credential.
func (l *Ledger) Trusts(broker string, credential record.Fingerprint) bool {
	l.trust.mu.RLock()
	defer l.trust.mu.RUnlock()
	return slices.Contains(l.trust.brokers[broker], credential)
}

// RecallTrust adds what earlier runs and other replicas have seen. Without the store, it adds nothing.
func (l *Ledger) RecallTrust(ctx context.Context, broker string) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stored, _ := l.store.Credentials(ctx, broker)
	t := &l.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, credential := range stored {
		g := grant{broker, credential}
		if _, changing := t.unwritten[g]; !changing {
			t.set(g, true)
		}
	}
}

// SetTrust notes that the broker has accepted a write with a credential, or has answered 401 to it.
func (l *Ledger) SetTrust(ctx context.Context, broker string, credential record.Fingerprint, trusted bool) {
	if l.Trusts(broker, credential) == trusted {
		return
	}
	t := &l.trust
	t.mu.Lock()
	t.set(grant{broker, credential}, trusted)
	if len(t.unwritten) < maxCredentials {
		t.unwritten[grant{broker, credential}] = trusted
	}
	t.mu.Unlock()
	_ = l.flushTrust(ctx) // Run tries again.
}

func (t *trust) set(g grant, trusted bool) {
	if t.brokers == nil {
		t.brokers = map[string][]record.Fingerprint{}
		t.unwritten = map[grant]bool{}
	}
	t.brokers[g.broker] = withTrust(t.brokers[g.broker], g.credential, trusted)
}

func withTrust(list []record.Fingerprint, credential record.Fingerprint, trusted bool) []record.Fingerprint {
	list = slices.DeleteFunc(list, func(other record.Fingerprint) bool { return other == credential })
	if trusted {
		list = append(list, credential)
	}
	return list[max(0, len(list)-maxCredentials):]
}

// flushTrust can lose a grant that another replica writes at the same moment. The next write earns it again.
func (l *Ledger) flushTrust(ctx context.Context) error {
	t := &l.trust
	t.mu.RLock()
	unwritten := maps.Clone(t.unwritten)
	t.mu.RUnlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	for g, trusted := range unwritten {
		stored, err := l.store.Credentials(ctx, g.broker)
		if err == nil {
			err = l.store.SetCredentials(ctx, g.broker, withTrust(stored, g.credential, trusted))
		}
		if err != nil {
			return err
		}
		t.mu.Lock()
		if t.unwritten[g] == trusted {
			delete(t.unwritten, g)
		}
		t.mu.Unlock()
	}
	return nil
}
