package sim

import (
	_ "embed"
	"net/http"
)

//go:embed kyma.json
var kymaCatalog []byte

// Kyma is what Kyma's broker offers here.
var Kyma = Offering{Service: "47c9dcbf-ff30-448e-ab36-d3bad66ba281", Plan: "361c511f-f939-4621-b228-d0fb79a1fe15"}

// NewKyma returns a broker like Kyma's with its update schema closed. It rejects region in an update,
// and a GET of an instance has the user's values one level down, beside the broker's own.
func NewKyma() *Broker {
	rejection := Rejection{Status: http.StatusBadRequest, Description: "while validating update parameters: the request does not match the schema"}
	return NewGeneric(kymaCatalog, Traits{
		Async:  true,
		Update: RejectKeys(rejection, "region"),
		Show: func(stored Object) Object {
			return Object{"service_id": Kyma.Service, "plan_id": Kyma.Plan, "ers_context": Object{}, "platform_region": "cf-eu10", "parameters": stored}
		},
	})
}
