package osb

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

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

// ErrBusy answers an update that has to wait for another operation on its instance.
var ErrBusy = &Error{
	Status: http.StatusUnprocessableEntity, Code: ConcurrencyError,
	Description: "Another operation on this instance is in progress. Nothing was changed; try again when it has ended.",
}

// OverLimit answers a body past a limit. An update gets 400, so that its user can edit it.
func OverLimit(op Operation, description string) *Error {
	if op == Update {
		return Refusal("RequestTooLarge", description)
	}
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "RequestTooLarge", Description: description}
}

// Answer returns the error as an OSB error body.
func (e *Error) Answer() *Answer {
	body, _ := json.Marshal(e, jsontext.AllowInvalidUTF8(true)) // Text and booleans always encode.
	return &Answer{Status: e.Status, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}
