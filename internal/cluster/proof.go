package cluster

import (
	"context"
	"fmt"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/servicecatalog"
)

// instanceRef is all that is kept of a ServiceInstance: names and ids, and no value.
type instanceRef struct {
	objectRef
	id string
	// fromSecrets names the accepted parameters whose values the object does not show.
	fromSecrets []string
}

// trimInstance indexes by instance id. An object that the broker has never accepted is no instance.
func trimInstance(object []byte) (instanceRef, string, error) {
	instance, err := decode[servicecatalog.Instance](object)
	if err != nil || instance.Status.Accepted == nil {
		return instanceRef{}, "", err
	}
	ref := instanceRef{
		objectRef:   newObjectRef("ServiceInstance", instance.Metadata),
		id:          instance.Spec.ExternalID,
		fromSecrets: instance.Status.Accepted.Redacted(),
	}
	return ref, ref.id, nil
}

// Claim returns what the instance's status says that the broker last accepted. It returns nil unless
// request is the update that Service Catalog has in progress. An error is a passing fault.
func (a *Agent) Claim(ctx context.Context, instanceID string, request *osb.Request) (*record.Claim, error) {
	if platform := request.Context().Platform; platform != "" && platform != "kubernetes" {
		return nil, nil //nolint:nilnil // No claim is no error.
	}
	instance, err := a.readInstance(ctx, instanceID)
	if err != nil && !isLasting(err) {
		return nil, fmt.Errorf("cannot read the ServiceInstance: %w", err)
	}
	if instance == nil || !instance.IsSending(request) {
		return nil, nil //nolint:nilnil // No claim is no error.
	}
	claim := instance.AcceptedClaim(request.RawParameters())
	claim.Service = request.ServiceID
	return &claim, nil
}

// readInstance reads the one object that stands for an instance. If two do, either may have changed
// the instance behind the other's back, so it returns neither.
func (a *Agent) readInstance(ctx context.Context, instanceID string) (*servicecatalog.Instance, error) {
	listErr := a.instances.awaitList(ctx)
	refs := a.instances.lookUp(instanceID)
	if len(refs) == 0 {
		return nil, listErr
	}
	if len(refs) > 1 {
		return nil, nil //nolint:nilnil // No object is no error.
	}
	object, err := a.Client.request(serviceInstances, refs[0].Namespace).Name(refs[0].Name).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	instance, err := decode[servicecatalog.Instance](object)
	if err != nil || instance.Spec.ExternalID != instanceID {
		return nil, nil //nolint:nilnil,nilerr // The object has been replaced by one that proves nothing.
	}
	return instance, nil
}
