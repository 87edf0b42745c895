// Package filter decides what happens to each parameter of an update, from the plan's rules, the
// operator's policy and the instance's record. It has no I/O, clock or logger.
package filter

import (
	"errors"
	"path"
	"slices"
	"strings"

	"osb-proxy/internal/schema"
)

// Action is what is done with a parameter.
type Action string

// The actions. A policy chooses between Strip and Refuse.
const (
	Forward Action = "forward"
	Strip   Action = "strip"
	Refuse  Action = "refuse"
)

// Policy is the operator's choices for one broker.
type Policy struct {
	FillPlan     bool
	OnChanged    Action
	OnUnverified Action
	Rules        []Rule
}

// DefaultPolicy never drops a change that it knows of.
func DefaultPolicy() Policy { return Policy{FillPlan: true, OnChanged: Refuse, OnUnverified: Strip} }

// Rule adds to, or overrides, what the schemas of some plans say.
type Rule struct {
	// Service and Plan are globs for a name or an id. Empty matches all.
	Service, Plan string
	ProvisionOnly []Path
	Keep          []Path
	// OnChanged overrides the policy's for these plans, unless it is empty.
	OnChanged Action
}

// subject is a plan to decide for. Its catalog entries are nil if the catalog lacks them.
type subject struct {
	serviceID, planID string
	service           *schema.Service
	plan              *schema.Plan
}

func (r *Rule) matchesService(s subject) bool {
	return glob(r.Service, s.serviceID) || s.service != nil && glob(r.Service, s.service.Name)
}

// Matches reports whether the rule's globs match a plan of the catalog.
func (r *Rule) Matches(service *schema.Service, plan *schema.Plan) bool {
	return r.matches(subject{service.ID, plan.ID, service, plan})
}

func (r *Rule) matches(s subject) bool {
	return r.matchesService(s) && (glob(r.Plan, s.planID) || s.plan != nil && glob(r.Plan, s.plan.Name))
}

func glob(pattern, text string) bool {
	matched, _ := path.Match(pattern, text) // Patterns are checked when they are loaded.
	return matched || pattern == "" || pattern == "*" || pattern == text
}

// UnmatchedRules returns the indexes of the rules that match no plan in the catalog.
func (p *Policy) UnmatchedRules(catalog *schema.Catalog) []int {
	var unmatched []int
	for i := range p.Rules {
		if !slices.ContainsFunc(catalog.Services, func(service *schema.Service) bool {
			return slices.ContainsFunc(service.Plans, func(plan *schema.Plan) bool { return p.Rules[i].Matches(service, plan) })
		}) {
			unmatched = append(unmatched, i)
		}
	}
	return unmatched
}

// Path is a place in the parameters, as a rule names it.
type Path []segment

type segment struct {
	name string
	kind segmentKind
}

type segmentKind uint8

const (
	member segmentKind = iota
	everyItem
	everyChild
)

func (s segment) matches(name string, isItem bool) bool {
	return s.kind == everyChild || s.kind == everyItem && isItem || s.kind == member && !isItem && s.name == name
}

// ParsePath reads a path such as region, data.edition or disks[].type. A backslash takes the next
// character as it is, for names that hold a dot or a bracket.
func ParsePath(text string) (Path, error) {
	invalid := errors.New("write a path as name, outer.inner or list[].inner")
	var parsed Path
	for rest := text + "."; rest != ""; rest = rest[1:] {
		var name strings.Builder
		for ; rest != "" && rest[0] != '.' && rest[0] != '['; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			name.WriteByte(rest[0])
		}
		parsed = append(parsed, segment{name: name.String()})
		for strings.HasPrefix(rest, "[]") || strings.HasPrefix(rest, "[*]") {
			parsed, rest = append(parsed, segment{kind: everyItem}), rest[strings.IndexByte(rest, ']')+1:]
		}
		if name.Len() == 0 || !strings.HasPrefix(rest, ".") {
			return nil, invalid
		}
	}
	if parsed[len(parsed)-1].kind != member {
		return nil, invalid
	}
	return parsed, nil
}
