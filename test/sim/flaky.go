package sim

import (
	"math/rand/v2"
	"net/http"
)

// Flaky fails this share of all requests, with passing faults in equal parts. Half of the 502s and
// resets come after the broker has acted.
func Flaky(random *rand.Rand, share float64) func(Request) Fault {
	return func(Request) Fault {
		if random.Float64() >= share {
			return Fault{}
		}
		applied := random.IntN(2) == 0
		return []Fault{
			{Status: http.StatusServiceUnavailable, Body: "{}"},
			{Status: http.StatusTooManyRequests},
			{Status: http.StatusUnprocessableEntity, Body: `{"error":"ConcurrencyError"}`},
			{Status: http.StatusBadGateway, Applied: applied},
			{Reset: true, Applied: applied},
		}[random.IntN(5)]
	}
}
