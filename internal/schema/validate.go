package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/xeipuuv/gojsonschema"
)

// Bounds on what gojsonschema is asked to do. Past one, the value passes.
const (
	maxExpandedSchemas = 5_000      // Subschemas once references are inlined; this also ends loops.
	maxValidationWork  = 20_000_000 // Those subschemas times the bytes of the value.
	maxValueBytes      = 64 << 10   // It builds an error of a kilobyte for each item that fails.
	maxNumberLength    = 400
	maxExponentDigits  = 3
)

type keywordKind int

const (
	annotation keywordKind = iota
	assertion
	subschema  // A schema, or a list of them.
	subschemas // An object of schemas.
	unsupported
)

var keywords = func() map[string]keywordKind {
	kinds := map[string]keywordKind{}
	for kind, names := range map[keywordKind]string{
		assertion: "type enum const required pattern minLength maxLength minimum maximum exclusiveMinimum " +
			"exclusiveMaximum multipleOf minItems maxItems uniqueItems minProperties maxProperties",
		subschema:  "allOf anyOf oneOf not if then else items additionalItems contains additionalProperties propertyNames",
		subschemas: "properties patternProperties dependencies",
		unsupported: "$dynamicRef $recursiveRef prefixItems unevaluatedItems unevaluatedProperties " +
			"dependentRequired dependentSchemas minContains maxContains",
	} {
		for name := range strings.FieldsSeq(names) {
			kinds[name] = kind
		}
	}
	return kinds
}()

// Violations lists the ways in which a top-level parameter's value fails the update schema.
// It is empty if the value passes or that cannot be decided. Each names the keyword, and quotes the
// schema but never the value: a key that the schema does not name is shown as *.
func (p *Parameter) Violations(value []byte) []string {
	if p.validator == nil {
		return nil
	}
	return p.validator().violations(value)
}

// validator checks the values of one parameter. A nil validator passes everything.
type validator struct {
	schema *gojsonschema.Schema
	size   int
	// names are the members that the schema spells out, at any depth.
	names map[string]bool
}

func newValidator(doc *document, n *node) (v *validator) {
	defer func() { _ = recover() }() // gojsonschema panics on some malformed schemas.
	in := inliner{document: doc, names: map[string]bool{}}
	standalone := in.node(n)
	if n == nil || in.failed {
		return nil
	}
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect = false
	loader.Draft = gojsonschema.Draft(min(doc.draft, draft7))
	schema, err := loader.Compile(offline{gojsonschema.NewRawLoader(standalone)})
	if err != nil {
		return nil
	}
	return &validator{schema, in.size, in.names}
}

func (v *validator) violations(raw []byte) (violations []string) {
	defer func() { _ = recover() }()
	if v == nil || len(raw) > maxValueBytes || v.size*len(raw) > maxValidationWork {
		return nil
	}
	value, err := decode(raw)
	if err != nil || hasHugeNumber(value) {
		return nil
	}
	result, err := v.schema.Validate(gojsonschema.NewRawLoader(value))
	if err != nil {
		return nil
	}
	for _, e := range result.Errors() {
		violations = append(violations, v.describe(e))
	}
	slices.Sort(violations)
	return slices.Compact(violations)
}

// failedKeywords maps gojsonschema's error types to keywords, where the two differ.
var failedKeywords = map[string]string{
	"invalid_type": "type", "number_any_of": "anyOf", "number_one_of": "oneOf", "number_all_of": "allOf", "number_not": "not",
	"missing_dependency": "dependencies", "array_no_additional_items": "additionalItems", "array_min_items": "minItems",
	"array_max_items": "maxItems", "unique": "uniqueItems", "array_min_properties": "minProperties",
	"array_max_properties": "maxProperties", "string_gte": "minLength", "string_lte": "maxLength", "multiple_of": "multipleOf",
	"number_gte": "minimum", "number_gt": "exclusiveMinimum", "number_lte": "maximum", "number_lt": "exclusiveMaximum",
	"condition_then": "then", "condition_else": "else", "additional_property_not_allowed": "additionalProperties",
	"invalid_property_pattern": "patternProperties", "invalid_property_name": "propertyNames",
}

func (v *validator) describe(e gojsonschema.ResultError) string {
	keyword := cmp.Or(failedKeywords[e.Type()], e.Type())
	text := strings.TrimPrefix(e.Description(), e.Field()+" ")
	if _, quotesKey := e.Details()["property"]; quotesKey && keyword != "required" {
		text = "holds a member that is not allowed"
	}
	text += " (" + keyword + ")"

	const separator = "\x00"
	path := strings.Split(e.Context().String(separator), separator)[1:]
	if len(path) == 0 {
		return text
	}
	for i, name := range path {
		if !v.names[name] {
			path[i] = "*"
		}
	}
	return strings.Join(path, ".") + ": " + text
}

// hasHugeNumber finds numbers that would take gojsonschema's exact arithmetic very long.
func hasHugeNumber(value any) bool {
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		return len(value) > maxNumberLength || len(strings.TrimLeft(exponent, "+-")) > maxExponentDigits
	case []any:
		return slices.ContainsFunc(value, hasHugeNumber)
	case object:
		for _, member := range value {
			if hasHugeNumber(member) {
				return true
			}
		}
	}
	return false
}

// inliner copies a subschema with its references expanded, so that it stands alone.
type inliner struct {
	*document
	size   int
	failed bool
	names  map[string]bool
}

func (in *inliner) grow() bool {
	in.size++
	in.failed = in.failed || in.size > maxExpandedSchemas
	return !in.failed
}

func (in *inliner) node(n *node) any {
	if n == nil || !in.grow() {
		return object{}
	}
	if n.source != nil {
		return in.schema(n.source)
	}
	keyword := "allOf"
	branches := n.all
	if len(n.choices) > 0 {
		keyword = "anyOf"
		branches = n.choices[0]
	}
	list := make([]any, len(branches))
	for i, branch := range branches {
		list[i] = in.node(branch)
	}
	return object{keyword: list}
}

func (in *inliner) schema(source any) any {
	if !in.grow() {
		return nil
	}
	switch source := source.(type) {
	case []any:
		list := make([]any, len(source))
		for i, item := range source {
			list[i] = in.schema(item)
		}
		return list
	case object:
		ref, isRef := source["$ref"]
		if !isRef {
			return in.keywords(source)
		}
		target, found := in.resolve(ref)
		in.failed = in.failed || !found
		if in.draft < draft2019 {
			return in.schema(target)
		}
		return object{"allOf": []any{in.schema(target), in.keywords(source)}}
	}
	return source
}

func (in *inliner) keywords(source object) object {
	in.failed = in.failed || in.rebases(source)
	copied := object{}
	for keyword, value := range source {
		switch keywords[keyword] {
		case annotation:
		case assertion:
			copied[keyword] = value
			in.failed = in.failed || hasHugeNumber(value)
		case subschema:
			copied[keyword] = in.schema(value)
		case subschemas:
			members, _ := value.(object)
			each := make(object, len(members))
			for name, member := range members {
				each[name] = in.schema(member)
				in.names[name] = true
			}
			copied[keyword] = each
		case unsupported:
			in.failed = true // A schema that has them may be of a later draft than it says.
		}
	}
	return copied
}

// offline keeps gojsonschema from following a reference to a URL or a file.
type offline struct{ gojsonschema.JSONLoader }

func (o offline) LoaderFactory() gojsonschema.JSONLoaderFactory { return o }

func (o offline) New(string) gojsonschema.JSONLoader { return refused(o) }

type refused offline

func (refused) LoadJSON() (any, error) { return nil, errors.New("references are not fetched") }
