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

	"osb-proxy/internal/yamlstream"
)

var jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*\{\s*")`)

// documents calls read for each document of a JSON or YAML stream, with a decoder that is about to
// give it as JSON. Errors never quote the input.
func documents(r io.Reader, read func(*jsontext.Decoder) error) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, err := buffered.Peek(buffered.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if jsonStart.Match(start) && !bytes.Contains(start, []byte("\n---")) {
		return describe(jsonDocuments(buffered, read))
	}
	return yamlstream.ToJSON(buffered, func(text []byte) error {
		return describe(jsonDocuments(bytes.NewBuffer(text), read))
	})
}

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

// describe replaces the JSON library's errors, which may quote a value.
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
		return fmt.Errorf("%s has the wrong type", semantic.JSONPointer)
	}
	return err
}
