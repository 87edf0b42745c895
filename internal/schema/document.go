package schema

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
)

// object is a JSON Schema, or any other object in one. Its content is free-form.
type object = map[string]any

type draft int

const (
	draftUnknown draft = 0
	draft4       draft = 4
	draft6       draft = 6
	draft7       draft = 7
	draft2019    draft = 2019
	draft2020    draft = 2020
)

var drafts = map[string]draft{
	"json-schema.org/draft-04/schema":      draft4,
	"json-schema.org/draft-06/schema":      draft6,
	"json-schema.org/draft-07/schema":      draft7,
	"json-schema.org/draft/2019-09/schema": draft2019,
	"json-schema.org/draft/2020-12/schema": draft2020,
	// The protocol requires $schema, but brokers leave it out. Draft 7 reads the earlier ones too.
	"":                       draft7,
	"json-schema.org/schema": draft7,
}

// document is one create or update schema.
type document struct {
	root  any
	draft draft
}

func newDocument(root any) *document {
	fields, _ := root.(object)
	uri, _ := fields["$schema"].(string)
	uri = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(uri, "#"), "https://"), "http://")
	return &document{root: root, draft: drafts[uri]}
}

// decode reads free-form JSON and keeps numbers as they are spelt, which the validator needs.
func decode(raw []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// dig follows member names from value, and returns nil where they lead nowhere.
func dig(value any, names ...string) any {
	for _, name := range names {
		fields, _ := value.(object)
		value = fields[name]
	}
	return value
}

// rebases reports whether a subschema sets its own base URI, under which references mean something else.
func (d *document) rebases(schema object) bool {
	_, modern := schema["$id"].(string)
	_, old := schema["id"].(string)
	return modern || (old && d.draft <= draft7)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a reference inside the document. Nothing is ever fetched.
func (d *document) resolve(ref any) (any, bool) {
	text, _ := ref.(string)
	fragment, local := strings.CutPrefix(text, "#")
	pointer, err := url.PathUnescape(fragment)
	if !local || err != nil || (pointer != "" && pointer[0] != '/') {
		return nil, false
	}
	at := d.root
	for depth, token := range strings.Split(pointer, "/")[1:] {
		switch parent := at.(type) {
		case object:
			if depth > 0 && d.rebases(parent) {
				return nil, false
			}
			at = parent[pointerEscapes.Replace(token)]
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i < 0 || i >= len(parent) {
				return nil, false
			}
			at = parent[i]
		default:
			return nil, false
		}
	}
	return at, at != nil
}
