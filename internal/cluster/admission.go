package cluster

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/servicecatalog"
)

// maxReviewBytes holds two objects of the largest size that an API server takes.
const maxReviewBytes = 7 << 20

// review is an AdmissionReview of admission.k8s.io/v1.
type review struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Request    *reviewRequest  `json:"request,omitzero"`
	Response   *reviewResponse `json:"response,omitzero"`
}

type reviewRequest struct {
	UID         string                   `json:"uid"`
	SubResource string                   `json:"subResource"`
	Before      *servicecatalog.Instance `json:"oldObject"`
	After       *servicecatalog.Instance `json:"object"`
}

type reviewResponse struct {
	UID     string        `json:"uid"`
	Allowed bool          `json:"allowed"`
	Status  *reviewStatus `json:"status,omitzero"`
}

type reviewStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// ServeHTTP is the validating webhook for ServiceInstances. In any doubt, it admits.
func (a *Agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked review
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxReviewBytes), &asked)
	if err != nil || asked.Request == nil { // The decoder's message could quote a value.
		http.Error(w, "expected an AdmissionReview of a ServiceInstance", http.StatusBadRequest)
		return
	}
	request := asked.Request
	response := &reviewResponse{UID: request.UID, Allowed: true}
	var refused []filter.Finding
	if request.SubResource == "" && request.Before != nil && request.After != nil {
		refused = a.judge(r.Context(), request.Before, request.After)
	}
	if len(refused) == 0 {
		a.Metrics.admitted.Inc()
	} else {
		response.Allowed = false
		response.Status = &reviewStatus{Code: http.StatusForbidden, Message: denial(refused)}
		a.Metrics.denied.Inc()
		a.Log.Info("edit denied", zap.String("name", clip(request.After.Name())), zap.String("parameters", listPaths(refused)))
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, review{APIVersion: asked.APIVersion, Kind: asked.Kind, Response: response}) // The API server fails open.
}
