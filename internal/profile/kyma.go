package profile

import (
	"context"
	"slices"

	"osb-proxy/internal/osb"
)

// kyma is the Kyma Environment Broker.
type kyma struct{ generic }

const kymaService = "47c9dcbf-ff30-448e-ab36-d3bad66ba281"

func (kyma) Name() string            { return "kyma" }
func (kyma) Recognises(c Clues) bool { return c.ServiceID == kymaService }

// Learn finds the user's values one level down, beside the broker's own.
func (k kyma) Learn(ctx context.Context, instance Instance, q Question) (Lesson, error) {
	lesson, err := k.generic.Learn(ctx, instance, q)
	outer := lesson.Reported
	lesson.Reported = nil
	if i := slices.IndexFunc(outer, func(v osb.Value) bool { return v.Name == "parameters" && v.IsObject() }); i >= 0 {
		lesson.Reported, _ = outer[i].Children()
	}
	return lesson, err
}
