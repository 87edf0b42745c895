package servicecatalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json" // The encoder that Service Catalog's checksums come from.

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

// Checksum is the parameterChecksum that Service Catalog gives these parameters.
func Checksum(parameters map[string]any) string {
	if len(parameters) == 0 {
		return ""
	}
	text, _ := json.Marshal(parameters) // They were decoded from JSON.
	return checksumOfText(text)
}

func checksumOfText(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// decodeParameters keeps each number as it is spelt, so that no two values share a checksum.
// Anything but an object has no parameters.
func decodeParameters(text jsontext.Value) map[string]any {
	var parameters map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&parameters); err != nil {
		return nil
	}
	return parameters
}

// Claim returns the plan and the values of an accepted state. Values from Secrets are taken from
// current, a later set of parameters, if the checksum proves all of them unchanged; otherwise they
// are unknown. The caller adds the service, and whether the claim is complete.
func (p *Properties) Claim(current jsontext.Value) record.Claim {
	claim := record.Claim{Plan: p.ID(), Parameters: p.Parameters, Unknown: p.Redacted()}
	if len(claim.Unknown) == 0 {
		return claim
	}
	earlier := decodeParameters(p.Parameters)
	offered := decodeParameters(current)
	for _, name := range claim.Unknown {
		value, found := offered[name]
		if !found {
			return claim
		}
		earlier[name] = value
	}
	text, _ := json.Marshal(earlier) // It was decoded from JSON.
	if checksumOfText(text) == p.Checksum {
		claim.Parameters = text
		claim.Unknown = nil
	}
	return claim
}

// AcceptedClaim is Properties.Claim for the instance's accepted state, which must not be nil.
func (i *Instance) AcceptedClaim(current jsontext.Value) record.Claim {
	accepted := i.Status.Accepted
	claim := accepted.Claim(current)
	claim.Service = i.Spec.ServiceID()
	valuesShown := len(accepted.Parameters) > 0 || accepted.Checksum == ""
	claim.Complete = valuesShown && i.NeverUpdated()
	return claim
}

// IsSending reports whether request is the update that the controller has in progress.
func (i *Instance) IsSending(request *osb.Request) bool {
	accepted := i.Status.Accepted
	sending := i.Status.InProgress
	if accepted == nil || sending == nil {
		return false
	}
	if service := i.Spec.ServiceID(); service != "" && service != request.ServiceID {
		return false
	}
	plan := request.PlanID
	if plan == "" {
		plan = accepted.ID()
	}
	if plan != sending.ID() {
		return false
	}
	if len(request.Parameters) == 0 {
		// The controller leaves out parameters that are unchanged, or all removed.
		return sending.Checksum == accepted.Checksum || sending.Checksum == ""
	}
	raw := request.RawParameters()
	return checksumOfText(raw) == sending.Checksum || Checksum(decodeParameters(raw)) == sending.Checksum
}
