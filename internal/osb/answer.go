package osb

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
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

// Error codes of the protocol, all of which should come with 422.
const (
	ConcurrencyError        = "ConcurrencyError"
	MaintenanceInfoConflict = "MaintenanceInfoConflict"
)

var specCodes = []string{"AsyncRequired", ConcurrencyError, "RequiresApp", MaintenanceInfoConflict}

// Answer is what a broker, or the proxy, says to a request.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// StatusOrZero returns 0 if a is nil.
func (a *Answer) StatusOrZero() int {
	if a == nil {
		return 0
	}
	return a.Status
}

// IsSuccess reports a 2xx. a may be nil.
func (a *Answer) IsSuccess() bool { return a.StatusOrZero()/100 == 2 }

// TurnsAway reports whether the answer is about the caller rather than the instance. a may be nil.
func (a *Answer) TurnsAway() bool {
	status := a.StatusOrZero()
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusPreconditionFailed
}

// IsRejection reports whether the broker has turned the request down for what it holds:
// a 400 or 422 with none of the protocol's codes. a may be nil.
func (a *Answer) IsRejection() bool {
	status := a.StatusOrZero()
	if status != http.StatusBadRequest && status != http.StatusUnprocessableEntity {
		return false
	}
	reply := a.Reply()
	return !reply.IsBusy(status) && !slices.Contains(specCodes, reply.Error)
}

// Reply holds the fields of a broker's answer that steer the proxy.
type Reply struct {
	Error            string `json:"error"`
	Description      string `json:"description"`
	UpdateRepeatable *bool  `json:"update_repeatable"`
	Operation        string `json:"operation"`
	State            string `json:"state"`
}

// maxReplyBytes bounds how much an answer other than a catalog may grow when it is unzipped.
const maxReplyBytes = 1 << 20

// Reply reads what it can of the body; one that it cannot read says nothing. a may be nil.
func (a *Answer) Reply() Reply {
	var reply Reply
	if a != nil {
		_ = json.Unmarshal(a.Text(), &reply, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	return reply
}

// busyWording takes "in progress" as part of a sentence, and not as a quoted or listed value.
var busyWording = regexp.MustCompile(ConcurrencyError + `|(?i:[\w)\]] in progress)`)

// IsBusy reports whether an error with this status says that another operation is running. Brokers
// that are older than the ConcurrencyError code, and cloud-service-broker, say so in the description.
func (r Reply) IsBusy(status int) bool {
	if status == http.StatusUnprocessableEntity || status == http.StatusConflict {
		return r.Error == ConcurrencyError || busyWording.MatchString(r.Description)
	}
	return status == http.StatusBadRequest && r.Error == ConcurrencyError
}

// IsFinal reports update_repeatable: false.
func (r Reply) IsFinal() bool { return r.UpdateRepeatable != nil && !*r.UpdateRepeatable }

// Text returns the body without its Content-Encoding, or nil if that cannot be undone.
func (a *Answer) Text() []byte {
	text, _ := a.Decode(maxReplyBytes)
	return text
}

// Decode undoes the body's Content-Encoding. It fails if that makes it longer than limit.
func (a *Answer) Decode(limit int) ([]byte, error) {
	if !strings.EqualFold(FirstValue(a.Header, "Content-Encoding"), "gzip") {
		return a.Body, nil
	}
	unzip, err := gzip.NewReader(bytes.NewReader(a.Body))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(unzip, int64(limit)+1))
	if err != nil || len(plain) > limit {
		return nil, errors.New("the body is not gzip within the size limit")
	}
	return plain, nil
}

// WithAdvice returns the answer with a sentence added to its description, which is all that users see,
// and with code as its error if it has none. Every other byte stays. A body that is neither empty nor
// an error object cannot take advice.
func (a *Answer) WithAdvice(code, sentence string) *Answer {
	body := a.Text()
	if len(bytes.TrimSpace(a.Body)) == 0 {
		body = []byte("{}")
	}
	root, err := Document(body)
	members, ok := root.Children()
	description := root.Member("description")
	text, isText := description.Text()
	if err != nil || !ok || !root.IsObject() || (!isText && !description.IsNull()) {
		return a
	}
	o := object{Value: root}
	if len(members) > 0 {
		o.lastEnd = members[len(members)-1].end
	}
	var edits Edits
	if old := root.Member("error"); code != "" && old.IsNull() {
		edits.set(&o, old, "error", quote(code))
	}
	switch {
	case text == "":
		edits.set(&o, description, "description", quote(sentence))
	case strings.ContainsAny(text[len(text)-1:], ".!?\n "):
		edits = append(edits, edit{description.end - 1, description.end, quote(" " + sentence)[1:]})
	default:
		edits = append(edits, edit{description.end - 1, description.end, quote(". " + sentence)[1:]})
	}
	edits.sort()
	return a.WithBody(edits.Apply(body))
}

// IsDigest reports whether a header, by its canonical name, holds a checksum of the body.
func IsDigest(name string) bool {
	return name == "Content-Md5" || name == "Digest" || name == "Content-Digest" || name == "Repr-Digest"
}

// WithBody returns the answer with another JSON body, and without the headers that describe the old one.
func (a *Answer) WithBody(body []byte) *Answer {
	header := http.Header{"Content-Type": {"application/json"}}
	for name, values := range a.Header {
		if !strings.HasPrefix(name, "Content-") && !IsDigest(name) && name != "Etag" {
			header[name] = values
		}
	}
	return &Answer{Status: a.Status, Header: header, Body: body}
}
