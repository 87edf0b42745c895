package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"osb-proxy/internal/batch"
)

// committer groups writes. A lone write is committed at once; those that arrive meanwhile share the
// next commit, so the disk's latency is paid once for all of them.
type committer struct {
	mu      sync.Mutex
	queue   []*write
	busy    bool
	running sync.WaitGroup
}

type write struct {
	changes []Change
	done    chan error
}

func (c *committer) submit(ctx context.Context, changes []Change, commit func(context.Context, []Change) error) error {
	w := &write{changes, make(chan error, 1)}
	c.mu.Lock()
	c.queue = append(c.queue, w)
	if !c.busy {
		c.busy = true
		c.running.Go(func() { c.drain(context.WithoutCancel(ctx), commit) })
	}
	c.mu.Unlock()
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		c.queue = slices.DeleteFunc(c.queue, func(queued *write) bool { return queued == w })
		return ctx.Err()
	}
}

func (c *committer) drain(ctx context.Context, commit func(context.Context, []Change) error) {
	for {
		batch.Gather()
		c.mu.Lock()
		writes := c.queue
		c.queue = nil
		c.busy = len(writes) > 0
		c.mu.Unlock()
		if len(writes) == 0 {
			return
		}
		var changes []Change
		for _, w := range writes {
			changes = append(changes, w.changes...)
		}
		bounded, cancel := context.WithTimeout(ctx, 5*time.Second+time.Duration(len(changes))*time.Millisecond)
		err := commit(bounded, changes)
		cancel()
		for _, w := range writes {
			w.done <- err
		}
	}
}
