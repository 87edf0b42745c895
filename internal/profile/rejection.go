package profile

import (
	"regexp"
	"slices"
	"strings"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
)

// maxDescription keeps the work small. Cutting a longer text could cut a path down to a key.
const maxDescription = 8 << 10

var (
	namePattern = regexp.MustCompile(anyName)
	wordPattern = regexp.MustCompile(`[\pL\pN_-]+`)
	// clauseStart matches the text before the subject of a clause.
	clauseStart = regexp.MustCompile(`(?:^\s*|[:;,.*-]\s+|\n\s*|(?:^|\s)[(\[])$`)
)

// planWording is how brokers turn down a plan change. Some take any plan_id in an update for one.
var planWording = regexp.MustCompile(`(?i)plan[ _-]?(?:change|migration)|(?:chang|migrat)\w* (?:of |the |service )*plan|` +
	`plan(?:_id)? (?:cannot be (?:changed|updated)|is not updat)`)

// RejectsPlanChange reports whether an error is about a change of plan.
func RejectsPlanChange(reply osb.Reply) bool {
	return len(reply.Description) <= maxDescription && planWording.MatchString(reply.Error+" "+reply.Description)
}

// readRejection finds those of a request's top-level keys that a rejection names as not allowed in an
// update, in the order of keys.
//
// Reading stops where the text mentions a key in any other way: what follows may be about that key's
// members, and the update has another fault anyway. Some decoders name an inner key with no path at
// all. Its namesake at the top level is then returned, and the broker rejects the update without it too.
func readRejection(description string, keys []string) filter.Rejection {
	if len(description) > maxDescription {
		return filter.Rejection{}
	}
	mentions := firstWords(keys)
	named := map[string]statement{}
	read := 0
	for _, s := range findStatements(description) {
		if s.start < read {
			continue // Another wording has covered it.
		}
		before := description[read:s.start]
		if mentionsAny(before, mentions) {
			break
		}
		if s.namesStart == s.start && !clauseStart.MatchString(before) {
			break // As in "a size above quota is not allowed".
		}
		for _, name := range namePattern.FindAllString(description[s.namesStart:s.namesEnd], -1) {
			named[strings.Trim(name, "\"'`")] = s
		}
		read = s.end
	}

	var rejection filter.Rejection
	for _, key := range keys {
		s, isNamed := named[key]
		if isNamed {
			rejection.Keys = append(rejection.Keys, key)
		}
		if s.isUnknown {
			rejection.Unknown = append(rejection.Unknown, key)
		}
	}
	return rejection
}

// firstWords returns the word that each key starts with, in lower case. Any path into the key holds it.
func firstWords(keys []string) map[string]bool {
	words := make(map[string]bool, len(keys))
	for _, key := range keys {
		words[strings.ToLower(wordPattern.FindString(key))] = true
	}
	return words
}

func mentionsAny(text string, words map[string]bool) bool {
	return slices.ContainsFunc(wordPattern.FindAllString(text, -1), func(word string) bool {
		return words[strings.ToLower(word)]
	})
}
