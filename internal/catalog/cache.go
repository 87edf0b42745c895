// Package catalog remembers one broker's catalogs, and fetches them with a function that it is given.
package catalog

import (
	"context"
	"errors"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

const (
	maxVariants = 64
	// maxWeight bounds the distinct catalogs of one broker together.
	maxWeight    = 2 * schema.MaxWeight
	fetchTimeout = time.Minute
	// A copy is fetched again at most this often, after a small burst.
	refetchEvery, refetchBurst = 5 * time.Second, 3
	// transientFor is how long a catalog can be down before that no longer counts as a passing fault.
	transientFor = 15 * time.Minute
)

// Variant is everything that a broker may vary its catalog by.
type Variant struct {
	Prefix, Version string
	Credential      record.Fingerprint
}

// Copy is what is known of one variant. It is immutable. The zero value has never been fetched.
type Copy struct {
	// Catalog is the last good one, with withdrawn plans. It is nil if the broker has never given one.
	Catalog *schema.Catalog
	// Checked is when the broker last gave a conclusive answer.
	Checked time.Time

	failingSince time.Time
	sum          uint64
	refetch      *rate.Limiter
}

// IsDown reports whether the last fetch failed, for a reason that may pass.
func (c *Copy) IsDown() bool {
	return !c.failingSince.IsZero() && time.Since(c.failingSince) < transientFor
}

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

// Results lists every result.
var Results = []Result{Changed, Unchanged, Unreadable, Missing, Failed}

// Fetch gets a catalog from the broker. It fails with ErrTooLarge, or for a reason that may pass.
type Fetch func(context.Context) (*osb.Answer, error)

// ErrTooLarge reports a catalog over schema.MaxCatalogBytes.
var ErrTooLarge = errors.New("the catalog is too large to read")

// Cache is safe for concurrent use.
type Cache struct {
	// Variants without a catalog are kept apart, so that made-up ones cannot push real ones out.
	found, missing *lru.Cache[Variant, *Copy]
	report         func(Result, *schema.Catalog)
	seed           maphash.Seed
	learning       sync.Mutex

	joining sync.Mutex
	flights map[Variant]flight

	lifetime context.Context //nolint:containedctx // It ends fetches that nobody waits for any more.
}

// New returns an empty cache whose fetches end with lifetime. report is told of each result.
func New(lifetime context.Context, report func(Result, *schema.Catalog)) *Cache {
	found, _ := lru.New[Variant, *Copy](maxVariants) // It fails only for a size below one.
	missing, _ := lru.New[Variant, *Copy](maxVariants)
	return &Cache{found: found, missing: missing, report: report, seed: maphash.MakeSeed(), flights: map[Variant]flight{}, lifetime: lifetime}
}

var never = &Copy{}

// Get returns the copy of a variant, without asking the broker.
func (c *Cache) Get(v Variant) *Copy {
	if known, ok := c.found.Get(v); ok {
		return known
	}
	if known, ok := c.missing.Get(v); ok {
		return known
	}
	return never
}

// All returns every good catalog once.
func (c *Cache) All() []*schema.Catalog {
	var catalogs []*schema.Catalog
	for _, known := range c.found.Values() {
		if !slices.Contains(catalogs, known.Catalog) {
			catalogs = append(catalogs, known.Catalog)
		}
	}
	return catalogs
}

// Refresh fetches a variant again, unless that was done too often just now, and returns its copy.
// Callers share one fetch, which goes on if they leave. Once it has run for wait, or ctx ends, the copy
// is down: so a catalog that hangs holds up only the first callers.
func (c *Cache) Refresh(ctx context.Context, v Variant, wait time.Duration, fetch Fetch) *Copy {
	known := c.Get(v)
	if !known.Checked.IsZero() && known.refetch.Tokens() < 1 {
		return known
	}
	f := c.join(v, known, fetch)
	ctx, cancel := context.WithDeadline(ctx, f.began.Add(wait))
	defer cancel()
	select {
	case <-f.done:
		return c.Get(v)
	case <-ctx.Done():
		late := *known
		if late.failingSince.IsZero() {
			late.failingSince = time.Now()
		}
		return &late
	}
}

// flight is a fetch under way.
type flight struct {
	began time.Time
	done  chan struct{}
}

// join returns a variant's flight, and starts one if there is none.
func (c *Cache) join(v Variant, known *Copy, fetch Fetch) flight {
	c.joining.Lock()
	defer c.joining.Unlock()
	if f, running := c.flights[v]; running {
		return f
	}
	f := flight{began: time.Now(), done: make(chan struct{})}
	c.flights[v] = f
	go func() {
		defer close(f.done)
		ctx, cancel := context.WithTimeout(c.lifetime, fetchTimeout)
		defer cancel()
		answer, err := fetch(ctx)
		c.Learn(v, answer, err)
		if !known.Checked.IsZero() {
			known.refetch.Allow()
		}
		c.joining.Lock()
		defer c.joining.Unlock()
		delete(c.flights, v)
	}()
	return f
}

// Learn takes in the outcome of a request for the catalog. Whatever happens, the last good one stays.
func (c *Cache) Learn(v Variant, answer *osb.Answer, err error) {
	var sum uint64
	if answer.StatusOrZero() == http.StatusOK {
		sum = maphash.Bytes(c.seed, answer.Body)
	}
	c.learning.Lock()
	defer c.learning.Unlock()
	next := *c.Get(v)
	if next.refetch == nil {
		next.refetch = rate.NewLimiter(rate.Every(refetchEvery), refetchBurst)
	}
	var result Result
	switch {
	case errors.Is(err, ErrTooLarge):
		result = Unreadable
	case err != nil, answer.Status == http.StatusInternalServerError:
		result = Failed
	case answer.Status != http.StatusOK:
		result = Missing
	case next.sum == sum:
		result = Unchanged
	default:
		result = c.read(&next, answer, sum)
	}
	if result != Failed {
		next.Checked = time.Now()
		next.failingSince = time.Time{}
	} else if next.failingSince.IsZero() {
		next.failingSince = time.Now()
	}
	c.keep(v, &next, result == Changed)
	if !answer.TurnsAway() {
		c.report(result, next.Catalog)
	}
}

// parsing lets one catalog be parsed at a time, since that takes several times its size.
var parsing sync.Mutex

// read puts a new catalog into a copy. Variants that get the same bytes share one.
func (c *Cache) read(into *Copy, answer *osb.Answer, sum uint64) Result {
	for _, other := range c.found.Values() {
		if other.sum == sum {
			into.Catalog = other.Catalog
			into.sum = sum
			return Changed
		}
	}
	parsing.Lock()
	defer parsing.Unlock()
	text, _ := answer.Decode(schema.MaxCatalogBytes) // What cannot be decoded fails to parse.
	parsed, err := schema.Parse(text)
	if err != nil {
		return Unreadable
	}
	parsed.KeepWithdrawn(into.Catalog)
	into.Catalog = parsed
	into.sum = sum
	return Changed
}

func (c *Cache) keep(v Variant, next *Copy, changed bool) {
	if next.Catalog == nil {
		c.missing.Add(v, next)
		return
	}
	c.found.Add(v, next)
	c.missing.Remove(v)
	for changed && c.weight() > maxWeight {
		c.found.RemoveOldest()
	}
}

func (c *Cache) weight() int {
	weight := 0
	for _, catalog := range c.All() {
		weight += catalog.Weight
	}
	return weight
}
