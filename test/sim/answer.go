package sim

import (
	"encoding/json"
	"net/http"
)

type answer struct {
	status int
	body   string
}

var (
	// crash is the answer of a handler that panics: the connection is dropped.
	crash = answer{}

	done          = answer{http.StatusOK, "{}"}
	badRequest    = answer{http.StatusBadRequest, "{}"}
	unauthorized  = answer{http.StatusUnauthorized, "{}"}
	notFound      = answer{http.StatusNotFound, "{}"}
	notAllowed    = answer{http.StatusMethodNotAllowed, ""}
	conflict      = answer{http.StatusConflict, "{}"}
	gone          = answer{http.StatusGone, "{}"}
	asyncRequired = failure(http.StatusUnprocessableEntity, "AsyncRequired", "this plan needs asynchronous operations")
)

func encode(value any) string {
	text, _ := json.Marshal(value) // It holds only JSON.
	return string(text)
}

// failure is an error with a code.
func failure(status int, code, description string) answer {
	return answer{status, encode(Object{"error": code, "description": description})}
}

// described is an error without a code.
func described(status int, description string) answer {
	return answer{status, encode(Object{"description": description})}
}

func started(token string) answer {
	return answer{http.StatusAccepted, encode(Object{"operation": token})}
}

func fetched(i *Instance, parameters Object) answer {
	return answer{http.StatusOK, encode(Object{"service_id": i.Service, "plan_id": i.Plan, "parameters": parameters})}
}
