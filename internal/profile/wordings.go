package profile

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
)

// A wording is a known way to say that a key may not be in an update. Its pattern is a regular expression
// that ignores case and holds one KEY or one KEYS, a list of them. NOUN and END are explained at
// placeholders. Where a source shows a path, the pattern takes only that of the top level.
// The source of what brokers write by hand is "plain".
type wording struct{ source, pattern string }

// unknownWordings say that an update has no such key, whatever its value.
var unknownWordings = []wording{
	{"Open Service Broker for Azure", `the value provided for KEY is invalid: unrecognized field`},
	{"cloud-service-broker", `additional properties are not allowed: KEYS END`},
	{"Kyma's broker, santhosh-tekuri/jsonschema 6", `at '': additional properties KEYS not allowed`},
	{"santhosh-tekuri/jsonschema 5", `additionalProperties KEYS not allowed`},
	{"xeipuuv/gojsonschema", `additional property KEY is not allowed END`},
	{"encoding/json, as in GOV.UK's RDS broker", `json: unknown field KEY END`},
	{"mapstructure", `has invalid keys: KEYS END`},
	{"ajv", `"(?:instance|data)Path":\s*"",[^{}]*\{\s*"additionalProperty":\s*KEY`},
	{"jsonschema for Node.js", `instance is not allowed to have the additional property KEY`},
	{"zod", `unrecognized key\(s\) in object: KEYS END`},
	{"zod", `"unrecognized_keys",\s*"keys":\s*\[\s*KEYS\s*\],\s*"path":\s*\[\]`},
	{"jsonschema for Python", `additional properties are not allowed \(KEYS (?:was|were) unexpected\)(?:$|[.,;]|\s+Failed validating '\w+' in schema:)`},
	{"json-schema for Ruby", `the property '#/' contains additional properties KEYS outside of the schema`},
	{"everit-org/json-schema", `#: extraneous key \[KEY\] is not permitted`},
	{"networknt/json-schema-validator", `\$\.KEY: is not defined in the schema and`},
	{"networknt/json-schema-validator", `property KEY is not defined in the schema and`},
	{"Jackson", `unrecognized field KEY \(class [^)]*\), not marked as ignorable[^>]*$`}, // A path would hold "->".
	{"plain", `(?:unknown|unrecogni[sz]ed|unexpected|unsupported) NOUN:? KEYS END`},
}

// fixedWordings say that a key may not change. Some brokers use them only if its value does.
var fixedWordings = []wording{
	{"cloud-service-broker", `plan defined properties cannot be changed: KEYS END`},
	{"AWS Service Broker", `the parameter KEY is not updatable END`},
	{"Joi", `KEY is not allowed END`},
	{"plain", `immutable NOUN:? KEYS END`},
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
)

var placeholders = strings.NewReplacer(
	"KEYS", `(\[`+nameList+`\]|`+nameList+`)`,
	"KEY", `(`+anyName+`)`,
	"NOUN", `\b(?:key|field|param|parameter|argument|attribute|option|propert(?:y|ie))(?:s|\(s\))?`,
	// The clause ends here. One that goes on ("while", "to", "in") is about a state, a value or an inner key.
	" END", `(?: (?:after|once) (?:creation|created|provisioning|provisioned)| (?:in|on|during) (?:an )?updates?)?`+
		`(?:\.?\s*$|\.\s|[,;\n)\]])`,
)

// compiledWording is a wording's expression, whose one group holds the names.
type compiledWording struct {
	*regexp.Regexp
	tree      *syntax.Regexp
	isUnknown bool
}

var compiledWordings = sync.OnceValue(func() []compiledWording {
	wordings := slices.Concat(unknownWordings, fixedWordings)
	compiled := make([]compiledWording, len(wordings))
	for i, wording := range wordings {
		pattern := `(?i)` + placeholders.Replace(wording.pattern)
		compiled[i].Regexp = regexp.MustCompile(pattern)
		compiled[i].tree, _ = syntax.Parse(pattern, syntax.Perl) // It has compiled.
		compiled[i].isUnknown = i < len(unknownWordings)
	}
	return compiled
})

// statement is a place where a text uses a wording, and where the names lie in that.
type statement struct {
	start, end, namesStart, namesEnd int
	isUnknown                        bool
}

// findStatements returns the statements of a text in order. Of two that start together, the earlier row comes first.
func findStatements(text string) []statement {
	upper := strings.ToUpper(text)
	var found []statement
	for _, wording := range compiledWordings() {
		if !hasWords(upper, wording.tree) {
			continue
		}
		for _, match := range wording.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, statement{match[0], match[1], match[2], match[3], wording.isUnknown})
		}
	}
	slices.SortStableFunc(found, func(a, b statement) int { return a.start - b.start })
	return found
}

// hasWords reports whether a text in upper case holds the words that an expression cannot match without.
// That rules out nearly all wordings, in a fraction of the time that running them takes.
func hasWords(upper string, expression *syntax.Regexp) bool {
	has := func(part *syntax.Regexp) bool { return hasWords(upper, part) }
	switch expression.Op {
	case syntax.OpLiteral:
		return strings.Contains(upper, string(expression.Rune)) // The parser has put it in upper case.
	case syntax.OpAlternate:
		return slices.ContainsFunc(expression.Sub, has)
	case syntax.OpConcat:
		return !slices.ContainsFunc(expression.Sub, func(part *syntax.Regexp) bool { return !has(part) })
	}
	return true
}
