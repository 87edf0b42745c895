package servicecatalog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v2"
)

var errEmpty = errors.New("the input is empty")

// documents calls read for each document of a JSON or YAML stream, with a decoder that is about to
// give it as JSON. YAML is read as version 1.1, as kubectl reads it.
// Errors never quote the input.
func documents(r io.Reader, read func(*jsontext.Decoder) error) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, err := buffered.Peek(buffered.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if jsonStart.Match(start) && !bytes.Contains(start, []byte("\n---")) {
		return describe(jsonDocuments(buffered, read))
	}
	stream, found := yaml.NewDecoder(buffered), false
	for {
		var document any
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return errEmpty
		case err != nil:
			return fmt.Errorf("not valid YAML or JSON, or cut short: %s", yamlProblem.FindString(err.Error()))
		case document == nil:
			continue
		}
		text, err := json.Marshal(stringKeys(document), json.Deterministic(true))
		if err != nil {
			return errors.New("the YAML holds something that JSON cannot, such as .nan or binary data")
		}
		if found, err = true, read(jsontext.NewDecoder(bytes.NewBuffer(text))); err != nil {
			return describe(err)
		}
	}
}

var (
	jsonStart   = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*\{\s*")`)
	yamlProblem = regexp.MustCompile("(line \\d+: )?[a-z][^`:\"\n]{5,}") // Up to where a value may be quoted.
)

func jsonDocuments(r io.Reader, read func(*jsontext.Decoder) error) error {
	dec := jsontext.NewDecoder(r)
	for dec.PeekKind() != 0 {
		if err := read(dec); err != nil {
			return err
		}
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func stringKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			name, ok := key.(string)
			if !ok {
				name = fmt.Sprint(key)
			}
			object[name] = stringKeys(member)
		}
		return object
	case []any:
		for i, item := range value {
			value[i] = stringKeys(item)
		}
	}
	return value
}

func describe(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is cut short")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("the JSON has a duplicate key at byte %d", syntax.ByteOffset)
		}
		return fmt.Errorf("not valid JSON at byte %d", syntax.ByteOffset)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s has the wrong type for a ServiceInstance", semantic.JSONPointer)
	}
	return err
}
