package profile

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// wordings are the known ways to say that a key may not be in an update. Each is a regular expression
// that ignores case and holds one KEY or one KEYS, a list of them. NOUN and END are explained at
// placeholders. Where a source shows a path, the pattern takes only that of the top level.
var wordings = []struct{ source, pattern string }{
	// Brokers.
	{"Open Service Broker for Azure", `the value provided for KEY is invalid: unrecognized field`},
	{"cloud-service-broker", `additional properties are not allowed: KEYS END`},
	{"cloud-service-broker", `plan defined properties cannot be changed: KEYS END`},
	{"AWS Service Broker", `the parameter KEY is not updatable END`},
	{"Kyma's broker, santhosh-tekuri/jsonschema 6", `at '': additional properties KEYS not allowed`},

	// Validators and decoders.
	{"santhosh-tekuri/jsonschema 5", `additionalProperties KEYS not allowed`},
	{"xeipuuv/gojsonschema", `additional property KEY is not allowed END`},
	{"encoding/json, as in GOV.UK's RDS broker", `json: unknown field KEY END`},
	{"mapstructure", `has invalid keys: KEYS END`},
	{"ajv", `"(?:instance|data)Path":\s*"",[^{}]*\{\s*"additionalProperty":\s*KEY`},
	{"jsonschema for Node.js", `instance is not allowed to have the additional property KEY`},
	{"Joi", `KEY is not allowed END`},
	{"zod", `unrecognized key\(s\) in object: KEYS END`},
	{"zod", `"unrecognized_keys",\s*"keys":\s*\[\s*KEYS\s*\],\s*"path":\s*\[\]`},
	{"jsonschema for Python", `additional properties are not allowed \(KEYS (?:was|were) unexpected\)(?:$|[.,;]|\s+Failed validating '\w+' in schema:)`},
	{"json-schema for Ruby", `the property '#/' contains additional properties KEYS outside of the schema`},
	{"everit-org/json-schema", `#: extraneous key \[KEY\] is not permitted`},
	{"networknt/json-schema-validator", `\$\.KEY: is not defined in the schema and`},
	{"networknt/json-schema-validator", `property KEY is not defined in the schema and`},
	{"Jackson", `unrecognized field KEY \(class [^)]*\), not marked as ignorable[^>]*$`}, // A path would hold "->".

	// What brokers write by hand.
	{"plain", `(?:unknown|unrecogni[sz]ed|unexpected|unsupported|immutable) NOUN:? KEYS END`},
	{"plain", `(?:NOUN )?KEYS (?:is|are) (?:immutable|not updat(?:e)?able|not allowed|read-only)(?: and cannot be \w+)? END`},
	{"plain", `(?:NOUN )?KEYS (?:cannot|can not|can't|may not|must not) be (?:updated|changed|modified) END`},
	{"plain", `NOUN (?:are immutable|cannot be (?:updated|changed|modified)): KEYS END`},
	{"plain", `(?:cannot|can not|can't) (?:update|change|modify) (?:the )?(?:immutable )?NOUN:? KEYS END`},
}

const (
	// A bare name takes in the whole of a path, so that no part of one passes for a key.
	bareName   = `[\pL\pN_$#/@-]+(?:\.[\pL\pN_$#/@-]+|\[\w*\])*`
	quotedName = `"[^"\n]*"|'[^'\n]*'|` + "`[^`\n]*`"
	anyName    = `(?:` + quotedName + `|` + bareName + `)`
	nameList   = anyName + `(?:(?:,\s*|,? and )` + anyName + `)*`

	// maxDescription keeps the work small. Cutting a longer text could cut a path down to a key.
	maxDescription = 8 << 10
)

var (
	placeholders = strings.NewReplacer(
		"KEYS", `(\[`+nameList+`\]|`+nameList+`)`,
		"KEY", `(`+anyName+`)`,
		"NOUN", `\b(?:key|field|param|parameter|argument|attribute|option|propert(?:y|ie))(?:s|\(s\))?`,
		// The clause ends here. One that goes on ("while", "to", "in") is about a state, a value or an inner key.
		" END", `(?: (?:after|once) (?:creation|created|provisioning|provisioned)| (?:in|on|during) (?:an )?updates?)?`+
			`(?:\.?\s*$|\.\s|[,;\n)\]])`,
	)
	anyWording  = sync.OnceValue(compileWordings)
	namePattern = regexp.MustCompile(anyName)
	wordPattern = regexp.MustCompile(`[\pL\pN_-]+`)
	// clauseStart matches the text before the subject of a clause.
	clauseStart = regexp.MustCompile(`(?:^\s*|[:;,.*-]\s+|\n\s*|(?:^|\s)[(\[])$`)
)

// compileWordings returns one expression, with a group for each wording.
func compileWordings() *regexp.Regexp {
	patterns := make([]string, len(wordings))
	for i, wording := range wordings {
		patterns[i] = placeholders.Replace(wording.pattern)
	}
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// NamedKeys returns those of a request's top-level keys that a rejection names as not allowed in an
// update, in the order of keys.
//
// Reading stops where the text mentions a key in any other way: what follows may be about that key's
// members, and the update has another fault anyway. Some decoders name an inner key with no path at
// all. Its namesake at the top level is then returned, and the broker rejects the update without it too.
func NamedKeys(description string, keys []string) []string {
	if len(description) > maxDescription {
		return nil
	}
	mentions := firstWords(keys)
	named := map[string]bool{}
	read := 0
	for _, match := range anyWording().FindAllStringSubmatchIndex(description, -1) {
		before := description[read:match[0]]
		if mentionsAny(before, mentions) {
			break
		}
		start, end := namesIn(match)
		if start == match[0] && !clauseStart.MatchString(before) {
			break // As in "a size above quota is not allowed".
		}
		for _, name := range namePattern.FindAllString(description[start:end], -1) {
			named[strings.Trim(name, "\"'`")] = true
		}
		read = match[1]
	}

	var found []string
	for _, key := range keys {
		if named[key] {
			found = append(found, key)
		}
	}
	return found
}

// namesIn returns the bounds of the one group that took part in a match.
func namesIn(match []int) (start, end int) {
	groups := match[2:]
	i := slices.IndexFunc(groups, func(offset int) bool { return offset >= 0 })
	return groups[i], groups[i+1]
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
