package schema

import (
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
// It is empty if the value passes or that cannot be decided. It quotes the schema, never the value.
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
}

func newValidator(doc *document, n *node) (v *validator) {
	defer func() { _ = recover() }() // gojsonschema panics on some malformed schemas.
	in := inliner{document: doc}
	standalone := in.node(n)
	if n == nil || in.failed {
		return nil
	}
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect, loader.Draft = false, gojsonschema.Draft(min(doc.draft, draft7))
	schema, err := loader.Compile(offline{gojsonschema.NewRawLoader(standalone)})
	if err != nil {
		return nil
	}
	return &validator{schema, in.size}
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
		text := strings.TrimPrefix(e.Description(), e.Field()+" ")
		if e.Field() != gojsonschema.STRING_CONTEXT_ROOT {
			text = e.Field() + ": " + text
		}
		violations = append(violations, text)
	}
	slices.Sort(violations)
	return violations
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
	keyword, branches := "allOf", n.all
	if len(n.choices) > 0 {
		keyword, branches = "anyOf", n.choices[0]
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
			copied[keyword], in.failed = value, in.failed || hasHugeNumber(value)
		case subschema:
			copied[keyword] = in.schema(value)
		case subschemas:
			members, _ := value.(object)
			each := make(object, len(members))
			for name, member := range members {
				each[name] = in.schema(member)
			}
			copied[keyword] = each
		case unsupported:
			in.failed = in.failed || in.draft >= draft2019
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
