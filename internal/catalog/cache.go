// Package catalog remembers one broker's catalogs, one for each path prefix, and fetches them when asked.
package catalog

import (
	"context"
	"errors"
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

const (
	// MaxAge is when a copy becomes stale.
	MaxAge       = 5 * time.Minute
	maxPrefixes  = 64
	fetchTimeout = time.Minute
	// A copy is fetched again at most this often, after a small burst.
	refetchEvery, refetchBurst = 5 * time.Second, 3
)

// Copy is what is known of the catalog under one prefix. It is immutable.
type Copy struct {
	// Catalog is the last good one, with withdrawn plans. It is nil if the broker has never given one.
	Catalog *schema.Catalog
	// Checked is when the broker last gave a conclusive answer.
	Checked time.Time
	// Failing is true if a fetch has failed since.
	Failing bool

	sum     uint64
	refetch *rate.Limiter
}

// MayRefetch reports whether the rate limit allows another fetch.
func (c *Copy) MayRefetch() bool { return c.refetch.Tokens() >= 1 }

// Result is what became of a catalog that the broker was asked for.
type Result string

// The results.
const (
	Changed    Result = "changed"
	Unchanged  Result = "unchanged"
	Unreadable Result = "unreadable"
	Missing    Result = "missing"
	Failed     Result = "failed"
)

// Cache is safe for concurrent use.
type Cache struct {
	// Prefixes without a catalog are kept apart, so that made-up ones cannot push real ones out.
	found, missing *lru.Cache[string, *Copy]
	budget         *buffer.Budget
	report         func(Result, *schema.Catalog)
	seed           maphash.Seed
	learning       sync.Mutex
	flights        singleflight.Group
}

// New returns an empty cache. Large catalogs are buffered within budget; report is told of each result.
func New(budget *buffer.Budget, report func(Result, *schema.Catalog)) *Cache {
	found, _ := lru.New[string, *Copy](maxPrefixes) // It fails only for a size below one.
	missing, _ := lru.New[string, *Copy](maxPrefixes)
	return &Cache{found: found, missing: missing, budget: budget, report: report, seed: maphash.MakeSeed()}
}

// Get returns the copy for a prefix, or nil.
func (c *Cache) Get(prefix string) *Copy {
	if known, ok := c.found.Get(prefix); ok {
		return known
	}
	known, _ := c.missing.Get(prefix)
	return known
}

// All returns every good catalog.
func (c *Cache) All() []*schema.Catalog {
	var catalogs []*schema.Catalog
	for _, known := range c.found.Values() {
		catalogs = append(catalogs, known.Catalog)
	}
	return catalogs
}

// Learn reads the broker's 200 answer, which stays whole for the caller to relay.
// It fails only if the answer breaks off.
func (c *Cache) Learn(ctx context.Context, prefix string, resp *http.Response) error {
	body, err := upstream.ReadAll(ctx, resp, c.budget, schema.MaxCatalogBytes)
	switch {
	case err == nil:
		c.learn(prefix, resp.Header, body)
	case errors.Is(err, buffer.ErrTooLarge):
		c.update(prefix, func(*Copy) Result { return Unreadable })
	case !errors.Is(err, buffer.ErrFull):
		return err
	}
	return nil
}

func (c *Cache) learn(prefix string, header http.Header, body []byte) {
	sum := maphash.Bytes(c.seed, body)
	c.update(prefix, func(next *Copy) Result {
		if next.sum == sum {
			return Unchanged
		}
		plain, _ := osb.Decode(header, body, schema.MaxCatalogBytes) // What cannot be decoded fails to parse.
		parsed, err := schema.Parse(plain)
		if err != nil {
			return Unreadable
		}
		parsed.KeepWithdrawn(next.Catalog)
		next.Catalog, next.sum = parsed, sum
		return Changed
	})
}

// update replaces a prefix's copy. Whatever happens, the last good catalog stays.
func (c *Cache) update(prefix string, change func(next *Copy) Result) {
	c.learning.Lock()
	defer c.learning.Unlock()
	old := c.Get(prefix)
	if old == nil {
		old = &Copy{refetch: rate.NewLimiter(rate.Every(refetchEvery), refetchBurst)}
	}
	next := *old
	result := change(&next)
	if next.Failing = result == Failed; !next.Failing {
		next.Checked = time.Now()
	}
	if next.Catalog != nil {
		c.found.Add(prefix, &next)
		c.missing.Remove(prefix)
	} else if !next.Checked.IsZero() {
		c.missing.Add(prefix, &next)
	}
	c.report(result, next.Catalog)
}
