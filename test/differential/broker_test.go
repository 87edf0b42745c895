package differential

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"osb-proxy/test/gen"
	"osb-proxy/test/sim"
)

// Every broker offers one service with these parameters:
//
//	region, tier      provision-only; tier has a default
//	zone              provision-only on the small plan, and updatable on the large one
//	size, tags        updatable
//	network, disks    updatable, but under a closed schema network.cidr and disks[].type are not
var offering = sim.Offering{Service: "db", Plan: "small", OtherPlan: "large"}

const (
	// publishedTier is the default in the create schema.
	publishedTier = "basic"
	// unluckySize is rejected by every broker, whatever else the update holds.
	unluckySize = 13.0
)

// fixedKeys returns the top-level keys that are provision-only on a plan.
func fixedKeys(plan string) []string {
	if plan == offering.Plan {
		return []string{"region", "tier", "zone"}
	}
	return []string{"region", "tier"}
}

// schemaKind is what the catalog says about provision-only values.
type schemaKind string

const (
	closedSchema   schemaKind = "closed"
	openSchema     schemaKind = "open"
	markedSchema   schemaKind = "prohibitUpdate"
	noUpdateSchema schemaKind = "create only"
	noSchemas      schemaKind = "none"
)

// strictness is what the broker rejects of a provision-only value.
type strictness string

const (
	rejectsPresence strictness = "presence"
	rejectsChange   strictness = "change"
	rejectsNothing  strictness = "nothing"
)

// wording is how the broker describes a rejection.
type wording string

const (
	namesEveryKey wording = "names every key"
	namesOneKey   wording = "names one key"
	cloudRefusal  wording = "cloud-service-broker's"
	silent        wording = "silent"
	misleading    wording = "misleading"
)

// fetchKind is what a GET of an instance shows.
type fetchKind string

const (
	noFetch          fetchKind = "absent"
	exactFetch       fetchKind = "exact"
	normalisingFetch fetchKind = "normalising"
)

// brokerKind is a broker as a pure function, which also tells what it would do without the proxy.
type brokerKind struct {
	schema  schemaKind
	rejects strictness
	wording wording
	status  int
	fetch   fetchKind
	// replaces resets what an update leaves out.
	replaces bool
	// checksTarget judges a plan change by the new plan, not the old.
	checksTarget bool
	async        bool
	// defaultTier is the operator's, which the catalog does not show.
	defaultTier string
}

func drawBroker(d dice) brokerKind {
	b := brokerKind{
		schema:       pick(d, closedSchema, closedSchema, openSchema, markedSchema, noUpdateSchema, noSchemas),
		rejects:      pick(d, rejectsPresence, rejectsPresence, rejectsChange, rejectsNothing),
		wording:      pick(d, namesEveryKey, namesOneKey, cloudRefusal, silent, misleading),
		status:       pick(d, http.StatusBadRequest, http.StatusBadRequest, http.StatusUnprocessableEntity),
		fetch:        pick(d, noFetch, exactFetch, normalisingFetch),
		replaces:     d.oneIn(2),
		checksTarget: d.oneIn(2),
		async:        d.oneIn(3),
		defaultTier:  pick(d, publishedTier, "gold"),
	}
	if b.wording == cloudRefusal { // Those words come with these traits.
		b.status = http.StatusBadRequest
		b.replaces = false
		b.fetch = exactFetch
	}
	return b
}

func (b brokerKind) simulate() *sim.Broker {
	return sim.NewGeneric(b.catalog(), sim.Traits{Update: b.update, Show: b.show, Async: b.async})
}

func (b brokerKind) catalog() []byte {
	var plans []any
	for _, id := range []string{offering.Plan, offering.OtherPlan} {
		plan := sim.Object{"id": id, "name": id}
		if b.schema != noSchemas {
			plan["schemas"] = sim.Object{"service_instance": sim.Object{
				"create": sim.Object{"parameters": b.createSchema(id)},
				"update": sim.Object{"parameters": b.updateSchema(id)},
			}}
		}
		plans = append(plans, plan)
	}
	service := sim.Object{"id": offering.Service, "name": "db", "plan_updateable": true, "instances_retrievable": b.fetch != noFetch, "plans": plans}
	return []byte(gen.Text(sim.Object{"services": []any{service}}))
}

// object returns the schema of an object with these members, each of any value.
func (b brokerKind) object(members ...string) (schema, properties sim.Object) {
	properties = sim.Object{}
	for _, name := range members {
		properties[name] = sim.Object{}
	}
	return sim.Object{"type": "object", "properties": properties, "additionalProperties": b.schema != closedSchema}, properties
}

func (b brokerKind) createSchema(plan string) sim.Object {
	schema, properties := b.object("region", "zone", "size", "tags")
	properties["tier"] = sim.Object{"default": publishedTier}
	properties["network"], _ = b.object("cidr", "public")
	disk, _ := b.object("name", "type", "gb")
	properties["disks"] = sim.Object{"type": "array", "items": disk}
	if b.schema == markedSchema {
		for _, key := range fixedKeys(plan) {
			properties[key].(sim.Object)["prohibitUpdate"] = true
		}
	}
	return schema
}

func (b brokerKind) updateSchema(plan string) sim.Object {
	if b.schema != closedSchema && b.schema != openSchema {
		return nil
	}
	schema, properties := b.object("zone", "size", "tags")
	properties["network"], _ = b.object("public")
	disk, _ := b.object("name", "gb")
	properties["disks"] = sim.Object{"type": "array", "items": disk}
	for _, key := range fixedKeys(plan) {
		delete(properties, key)
	}
	return schema
}

// publishesFixedKeys reports whether the catalog shows which values are provision-only.
func (b brokerKind) publishesFixedKeys() bool {
	return b.schema != noUpdateSchema && b.schema != noSchemas
}

// forbidsInSchema reports whether the catalog says that no update may hold a provision-only value.
func (b brokerKind) forbidsInSchema() bool {
	return b.schema == closedSchema || b.schema == markedSchema
}

// fixedPaths returns the provision-only values that an update holds, as this broker counts them.
func (b brokerKind) fixedPaths(u sim.Update) []path {
	plan := u.Plan
	if b.checksTarget {
		plan = u.TargetPlan
	}
	var paths []path
	for _, key := range fixedKeys(plan) {
		paths = append(paths, path{key: key})
	}
	if b.schema == closedSchema {
		paths = append(paths, innerPaths(u.Sent)...)
	}
	return slices.DeleteFunc(paths, func(p path) bool { return p.in(u.Sent) == nil })
}

// offending returns the values for which the broker rejects an update.
func (b brokerKind) offending(u sim.Update) []path {
	if b.rejects == rejectsNothing {
		return nil
	}
	paths := b.fixedPaths(u)
	if b.rejects == rejectsChange {
		return slices.DeleteFunc(paths, func(p path) bool { return p.same(u.Sent, b.effective(u.Stored)) })
	}
	return paths
}

func (b brokerKind) update(u sim.Update) (sim.Object, *sim.Rejection) {
	if paths := b.offending(u); len(paths) > 0 {
		return nil, &sim.Rejection{Status: b.status, Description: b.describe(paths)}
	}
	if u.Sent["size"] == unluckySize {
		return nil, &sim.Rejection{Status: b.status, Description: "that size is not on offer in this region and zone"}
	}
	if u.Sent == nil {
		return u.Stored, nil
	}
	after := sim.Merge(u.Stored, clone(u.Sent))
	if b.replaces {
		after = clone(u.Sent)
	}
	b.keepFixedValues(u, after)
	return after, nil
}

// keepFixedValues puts back the provision-only values that an update leaves out. A broker that does
// not let them be sent or changed cannot reset them for being absent.
func (b brokerKind) keepFixedValues(u sim.Update, after sim.Object) {
	if b.rejects == rejectsNothing && !b.forbidsInSchema() {
		return
	}
	var paths []path
	for _, key := range slices.Concat(fixedKeys(u.Plan), fixedKeys(u.TargetPlan)) {
		paths = append(paths, path{key: key})
	}
	if b.schema == closedSchema && b.rejects != rejectsNothing {
		paths = append(paths, innerPaths(after)...)
	}
	for _, p := range paths {
		if p.in(after) == nil && p.in(u.Stored) != nil {
			p.holder(after)[p.name()] = p.in(u.Stored)
		}
	}
}

func (b brokerKind) describe(paths []path) string {
	var names []string
	for _, p := range paths {
		names = append(names, p.String())
	}
	switch {
	case b.wording == namesEveryKey && b.rejects == rejectsChange:
		return "immutable parameters: " + strings.Join(names, ", ")
	case b.wording == namesEveryKey:
		return "unknown keys: " + strings.Join(names, ", ")
	case b.wording == namesOneKey && b.rejects == rejectsChange:
		return names[0] + " cannot be updated"
	case b.wording == namesOneKey:
		return fmt.Sprintf("The value provided for %s is invalid: unrecognized field", names[0])
	case b.wording == cloudRefusal:
		return sim.CloudRefusal
	case b.wording == misleading:
		return `the quota for "size" is used up in this region; try another zone or tier`
	}
	return "bad request"
}

// show returns what a GET shows of an instance's parameters, or nil.
func (b brokerKind) show(stored sim.Object) sim.Object {
	if b.fetch == noFetch {
		return nil
	}
	shown := clone(stored)
	if b.fetch == normalisingFetch {
		delete(shown, "zone")
		if region, isSet := shown["region"].(string); isSet {
			shown["region"] = strings.ToUpper(region)
		}
	}
	return shown
}

// effective returns the values that an instance runs with.
func (b brokerKind) effective(stored sim.Object) sim.Object {
	return sim.Merge(sim.Object{"tier": b.defaultTier}, stored)
}
