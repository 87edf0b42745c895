package cluster

import (
	"context"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"osb-proxy/internal/servicecatalog"
)

// maxReviewBytes holds two objects of the largest size that an API server takes.
const maxReviewBytes = 7 << 20

// review is an AdmissionReview of admission.k8s.io/v1, about an object of type T.
type review[T any] struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Request    *reviewRequest[T] `json:"request,omitzero"`
	Response   *reviewResponse   `json:"response,omitzero"`
}

type reviewRequest[T any] struct {
	UID         string `json:"uid"`
	SubResource string `json:"subResource"`
	Before      *T     `json:"oldObject"`
	After       *T     `json:"object"`
}

type reviewResponse struct {
	UID       string        `json:"uid"`
	Allowed   bool          `json:"allowed"`
	Status    *reviewStatus `json:"status,omitzero"`
	PatchType string        `json:"patchType,omitzero"`
	Patch     []byte        `json:"patch,omitzero"`
}

type reviewStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// Webhooks serves the admission webhooks. In any doubt, they admit an edit as it is.
func (a *Agent) Webhooks() http.Handler {
	router := http.NewServeMux()
	router.Handle("POST /instances", reviewer(a.reviewInstance))
	router.Handle("POST /registrations", reviewer(reviewRegistration))
	return router
}

// reviewer calls decide for each update of an object itself, and admits everything else.
func reviewer[T any](decide func(ctx context.Context, before, after *T) reviewResponse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked review[T]
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxReviewBytes), &asked)
		if err != nil || asked.Request == nil { // The decoder's message could quote a value.
			http.Error(w, "expected an AdmissionReview", http.StatusBadRequest)
			return
		}
		request := asked.Request
		response := reviewResponse{Allowed: true}
		if request.SubResource == "" && request.Before != nil && request.After != nil {
			response = decide(r.Context(), request.Before, request.After)
		}
		response.UID = request.UID
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, review[T]{APIVersion: asked.APIVersion, Kind: asked.Kind, Response: &response}) // The API server fails open.
	})
}

func (a *Agent) reviewInstance(ctx context.Context, before, after *servicecatalog.Instance) reviewResponse {
	refused := a.judge(ctx, before, after)
	if len(refused) == 0 {
		a.Metrics.admitted.Inc()
		return reviewResponse{Allowed: true}
	}
	a.Metrics.denied.Inc()
	message := denial(refused)
	a.Log.Info("edit denied", zap.String("name", clip(after.Name())), zap.String("denial", message))
	return reviewResponse{Status: &reviewStatus{Code: http.StatusForbidden, Message: message}}
}

// reviewRegistration puts the proxy's authority back when an edit replaces caBundle but leaves the
// URL at the proxy. Helm 3 does that when it upgrades a broker with a new certificate, and Service
// Catalog would then reach nothing.
func reviewRegistration(_ context.Context, _, after *registration) reviewResponse {
	if !after.distrustsProxy() {
		return reviewResponse{Allowed: true}
	}
	bundle := slices.Concat(after.Spec.CABundle, []byte(after.attachment().AddedCA))
	patch, _ := json.Marshal([]map[string]any{{"op": "add", "path": "/spec/caBundle", "value": bundle}}) // It holds only text.
	return reviewResponse{Allowed: true, PatchType: "JSONPatch", Patch: patch}
}
