package ledger

import (
	"context"
	"sync"

	"osb-proxy/internal/store"
)

// History gives way to requests: it is written at a fixed pace, and what cannot wait is dropped and
// counted. The log has every decision regardless.
const (
	instancesPerFlush = 250
	maxWaiting        = 2000
)

// Decision can render itself as one line of JSON. It is not touched again once it is handed over.
type Decision interface{ JSON() []byte }

type history struct {
	writing sync.Mutex // Keeps an instance's decisions in order.

	mu      sync.Mutex
	waiting map[store.Key][]Decision
	order   []store.Key
	count   int
}

// AddHistory adds a decision to an instance's history, without waiting for the store.
func (l *Ledger) AddHistory(key store.Key, decision Decision) {
	h := &l.history
	h.mu.Lock()
	defer h.mu.Unlock()
	decisions := h.waiting[key]
	switch {
	case len(decisions) == store.HistoryLength:
		copy(decisions, decisions[1:])
		decisions[len(decisions)-1] = decision
		return
	case h.count == maxWaiting:
		l.metrics.HistoryDropped.Inc()
		return
	case h.waiting == nil:
		h.waiting = map[store.Key][]Decision{}
	}
	if len(decisions) == 0 {
		h.order = append(h.order, key)
	}
	h.waiting[key] = append(decisions, decision)
	h.count++
}

func (h *history) take(instances int) map[store.Key][]Decision {
	h.mu.Lock()
	defer h.mu.Unlock()
	keys := h.order[:min(instances, len(h.order))]
	h.order = h.order[len(keys):]
	taken := make(map[store.Key][]Decision, len(keys))
	for _, key := range keys {
		taken[key] = h.waiting[key]
		h.count -= len(taken[key])
		delete(h.waiting, key)
	}
	return taken
}

func (l *Ledger) writeHistory(ctx context.Context, instances int) error {
	l.history.writing.Lock()
	defer l.history.writing.Unlock()
	var entries []store.Entry
	count := 0
	for key, decisions := range l.history.take(instances) {
		entry := store.Entry{Key: key}
		for _, decision := range decisions {
			entry.History = append(entry.History, decision.JSON())
		}
		entries = append(entries, entry)
		count += len(decisions)
	}
	if count == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	err := l.store.AppendHistory(ctx, entries, false)
	if err != nil {
		l.metrics.StoreWriteFaults.Inc()
		l.metrics.HistoryDropped.Add(float64(count))
	}
	return err
}
