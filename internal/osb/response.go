package osb

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// States of an asynchronous operation.
const (
	InProgress = "in progress"
	Succeeded  = "succeeded"
	Failed     = "failed"
)

// ConcurrencyError is the error code of an instance that is busy with another operation.
const ConcurrencyError = "ConcurrencyError"

// Error is an answer that the proxy gives in its own name. Its text never holds a parameter value.
type Error struct {
	Status           int    `json:"-"`
	Code             string `json:"error"`
	Description      string `json:"description"`
	InstanceUsable   *bool  `json:"instance_usable,omitzero"`
	UpdateRepeatable *bool  `json:"update_repeatable,omitzero"`
}

func (e *Error) Error() string { return e.Code + ": " + e.Description }

// Refusal turns an update down for good. Its status is 400, the only one after which
// Service Catalog lets the user edit the spec again.
func Refusal(code, description string) *Error {
	return &Error{
		Status: http.StatusBadRequest, Code: code, Description: description,
		InstanceUsable: new(true), UpdateRepeatable: new(false),
	}
}

// Unavailable reports a passing fault. Its status is 503, the only 5xx that every platform keeps polling on.
func Unavailable(code, description string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Code: code, Description: description}
}

// Write sends the error as an OSB error body.
func (e *Error) Write(w http.ResponseWriter) {
	body, _ := json.Marshal(e, jsontext.AllowInvalidUTF8(true)) // Text and booleans always encode.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(e.Status)
	_, _ = w.Write(body) // A caller that left cannot be told.
}

// Reply holds the fields of a broker's answer that steer the proxy.
type Reply struct {
	Error            string `json:"error"`
	Description      string `json:"description"`
	UpdateRepeatable *bool  `json:"update_repeatable"`
	Operation        string `json:"operation"`
	State            string `json:"state"`
}

// MaxReplyBytes bounds how much of an answer, other than a catalog, is held and read.
const MaxReplyBytes = 1 << 20

// ParseReply reads what it can of an answer; a body that it cannot read says nothing.
func ParseReply(header http.Header, body []byte) Reply {
	var reply Reply
	if plain, err := Decode(header, body, MaxReplyBytes); err == nil {
		_ = json.Unmarshal(plain, &reply, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	return reply
}

// Busy reports a ConcurrencyError. cloud-service-broker puts that code in the description.
func (r Reply) Busy() bool {
	return r.Error == ConcurrencyError || r.Error == "" && strings.Contains(r.Description, ConcurrencyError)
}

// Decode undoes a body's Content-Encoding. It fails if the result is longer than limit.
func Decode(header http.Header, body []byte, limit int) ([]byte, error) {
	if !strings.EqualFold(header.Get("Content-Encoding"), "gzip") {
		return body, nil
	}
	unzip, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Measure first, so that a small body cannot claim much memory only to be turned down.
	size, err := io.Copy(io.Discard, io.LimitReader(unzip, int64(limit)+1))
	if err != nil || size > int64(limit) || unzip.Reset(bytes.NewReader(body)) != nil {
		return nil, errors.New("the body is not gzip within the size limit")
	}
	plain := make([]byte, size)
	_, err = io.ReadFull(unzip, plain)
	return plain, err
}

// AddAdvice appends a sentence to the description in an error body and keeps every other byte.
// It reports false for a body that is not an error object.
func AddAdvice(body []byte, sentence string) ([]byte, bool) {
	root, err := Document(body)
	members, ok := root.Children()
	if err != nil || !ok || !root.IsObject() {
		return nil, false
	}
	var edits Edits
	description := find(members, "description")
	switch text, isText := description.Text(); {
	case text != "":
		gap := ". "
		if strings.ContainsAny(text[len(text)-1:], ".!?\n ") {
			gap = " "
		}
		edits = Edits{{description.end - 1, description.end, quote(gap + sentence)[1:]}}
	case isText || description.IsNull():
		edits.set(root, members, len(members), "description", quote(sentence))
	default:
		return nil, false
	}
	return edits.Apply(nil, body), true
}
