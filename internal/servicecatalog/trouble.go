package servicecatalog

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"osb-proxy/internal/osb"
)

// State is the way in which an instance is in trouble.
type State string

// The states.
const (
	// Failed: Service Catalog has given up until the spec changes.
	Failed State = "failed"
	// Retrying: it gets an error again and again.
	Retrying State = "retrying"
	// Hung: an operation has run for longer than hungAfter, with no error.
	Hung State = "hung"
)

// hungAfter is well past the slowest operations of cloud databases and caches.
const hungAfter = 2 * time.Hour

// trouble is what an instance's conditions say has gone wrong.
type trouble struct {
	state  State
	reason string
	// answer is the zero value unless the broker answered an update with an error.
	answer answer
	// dropped is true if the broker closed the connection without an answer.
	dropped bool
	// afterAccepting is true if the broker accepted the update, and then its run or a poll failed.
	afterAccepting bool
}

type answer struct {
	status            int
	code, description string
}

// asSent rebuilds the answer. The proxy's own words are left out, so that none pass for the broker's.
func (a answer) asSent() *osb.Answer {
	reply := map[string]string{"error": a.code}
	if !a.isFromProxy() {
		reply["description"] = a.description
	}
	body, _ := json.Marshal(reply) // It came from JSON.
	return &osb.Answer{Status: a.status, Body: body}
}

// InTrouble reports whether an instance is failed, retrying or hung.
func (i *Instance) InTrouble(now time.Time) bool { return i.trouble(now) != nil }

func (i *Instance) trouble(now time.Time) *trouble {
	if failed := i.condition("Failed"); failed.Status == "True" {
		return newTrouble(Failed, failed)
	}
	// Ready is Unknown, not False, while a deletion fails.
	if ready := i.condition("Ready"); ready.Status != "True" && errorReason.MatchString(ready.Reason) {
		return newTrouble(Retrying, ready)
	}
	started := i.Status.OperationStartTime
	if i.Status.CurrentOperation != "" && !started.IsZero() && now.Sub(started) > hungAfter {
		return &trouble{state: Hung}
	}
	return nil
}

func (i *Instance) condition(kind string) Condition {
	for _, c := range i.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

var errorReason = regexp.MustCompile(`^(Error|References|Invalid|DeprovisionBlocked)|Failed$`)

func newTrouble(state State, c Condition) *trouble {
	t := &trouble{state: state, reason: c.Reason}
	t.dropped = c.Reason == "ErrorCallingUpdateInstance" && strings.HasSuffix(c.Message, "EOF")
	t.afterAccepting = c.Reason == "ErrorPollingLastOperation" || strings.HasPrefix(c.Message, "Update call failed")
	if !t.afterAccepting {
		t.answer = answerIn(c.Message)
	}
	return t
}

// answerIn reads the broker's answer, which a condition holds only as text, after a phrase of the controller's:
// "Status: 400; ErrorMessage: CODE; Description: TEXT; ResponseError: <nil>".
func answerIn(message string) answer {
	_, fields, _ := strings.Cut(message, "Status: ")
	fields, _, _ = strings.Cut(fields, "; ResponseError: ")
	fields, description, _ := strings.Cut(fields, "; Description: ")
	digits, code, _ := strings.Cut(fields, "; ErrorMessage: ")
	status, err := strconv.Atoi(digits)
	if err != nil {
		return answer{}
	}
	return answer{status, code, description}
}
