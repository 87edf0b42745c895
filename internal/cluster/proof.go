package cluster

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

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

// awaitRefs returns the objects that have an instance's id. While there are none, it waits for the mirror to catch up.
func (a *Agent) awaitRefs(ctx context.Context, instanceID string, patience time.Duration) []instanceRef {
	var refs []instanceRef
	isMirrored := func(context.Context) (bool, error) {
		refs = a.instances.lookUp(instanceID)
		return len(refs) > 0, nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, isMirrored) // refs says how it ended.
	return refs
}

// Claim returns what the instance's status says that the broker last accepted. It returns nil unless
// request is the update that Service Catalog has in progress. An error is a passing fault.
func (a *Agent) Claim(ctx context.Context, instanceID string, request *osb.Request) (*record.Claim, error) {
	caller := request.Context()
	if caller.Platform != "" && caller.Platform != osb.Kubernetes {
		return nil, nil //nolint:nilnil // No claim is no error.
	}
	instance, err := a.readInstance(ctx, instanceID, caller.Name)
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

// readInstance returns nil if there is no object for the instance.
func (a *Agent) readInstance(ctx context.Context, instanceID, givenName string) (*servicecatalog.Instance, error) {
	qualified, err := a.locate(ctx, instanceID, givenName)
	if qualified == "" {
		return nil, err
	}
	namespace, name := splitName(qualified)
	object, err := a.Client.request(serviceInstances, namespace).Name(name).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	instance, err := decode[servicecatalog.Instance](object)
	if err != nil || instance.Spec.ExternalID != instanceID {
		return nil, nil //nolint:nilnil,nilerr // Such an object proves nothing.
	}
	return instance, nil
}

// locate returns the name of the one object that stands for an instance, or "". If two do, either
// may have changed the instance behind the other's back. The name that the request gives serves
// while the mirror is behind.
func (a *Agent) locate(ctx context.Context, instanceID, givenName string) (string, error) {
	listErr := a.instances.awaitList(ctx)
	refs := a.instances.lookUp(instanceID)
	namespace, name := splitName(givenName)
	switch {
	case len(refs) > 1:
		return "", nil
	case len(refs) == 1:
		return joinName(refs[0].Namespace, refs[0].Name), nil
	case len(validation.IsDNS1123Label(namespace)) == 0 && len(validation.IsDNS1123Subdomain(name)) == 0:
		return givenName, nil
	}
	return "", listErr
}
