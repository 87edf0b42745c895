package retry

import (
	"net/http"

	"osb-proxy/internal/osb"
)

// Try is how one try ended: with an Answer, or with an Err.
type Try struct {
	Answer *osb.Answer
	Err    error
	Failure
}

// Better returns the try that the caller should hear of: the latest, unless an earlier one says more.
func Better(method string, earlier, latest Try) Try {
	status := latest.Answer.StatusOrZero()
	// A 4xx tells a platform that nothing was created, so it would not clean up.
	mayHaveCreated := earlier.Landed || earlier.Answer.StatusOrZero() >= http.StatusInternalServerError
	if method == http.MethodPut && status/100 == 4 && mayHaveCreated {
		return earlier
	}
	if latest.weight() < earlier.weight() {
		return earlier
	}
	return latest
}

// weight ranks tries by how much they say.
func (t Try) weight() int {
	turnedAway := t.Cause == Unavailable && !t.Final
	givesReason := t.Answer.Reply().Description != ""
	switch {
	case t.Cause == NotSent:
		return 0
	case turnedAway && !givesReason:
		return 1
	case turnedAway:
		return 2
	case t.Answer == nil:
		return 3
	case t.Cause == MayHaveLanded && !givesReason:
		return 4
	}
	return 5
}
