package servicecatalog

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
	"osb-proxy/test/rig"
)

func checksumOf(text string) string { return checksumOfText([]byte(text)) }

func TestValuesFromSecretsAreClaimedOnlyIfTheChecksumAgrees(t *testing.T) {
	const earlier = `{"id":9007199254740992,"password":"a\u003cb","size":1}`
	accepted := Properties{Parameters: jsontext.Value(`{"id":"<redacted>","password":"<redacted>","size":1}`), Checksum: checksumOf(earlier)}
	for current, proven := range map[string]bool{
		earlier: true,
		`{"size":2, "password":"a<b", "id":9007199254740992}`: true,
		`{"id":9007199254740992,"password":"a<b","new":true}`: true,
		`{"id":9007199254740992,"password":"other","size":1}`: false,
		`{"id":9007199254740993,"password":"a<b","size":1}`:   false,
		`{"id":9007199254740992,"size":1}`:                    false,
		`[]`:                                                  false,
		``:                                                    false,
	} {
		claim := accepted.Claim(jsontext.Value(current))
		if proven && (string(claim.Parameters) != earlier || len(claim.Unknown) > 0) {
			t.Errorf("%s: claimed %s, without %q", current, claim.Parameters, claim.Unknown)
		}
		if !proven && !slices.Equal(claim.Unknown, []string{"id", "password"}) {
			t.Errorf("%s: the unknown values are %q", current, claim.Unknown)
		}
	}
}

func TestOnlyTheUpdateInProgressIsBeingSent(t *testing.T) {
	properties := func(plan, parameters string) *Properties {
		return &Properties{planNames: planNames{ClusterPlanID: plan}, Checksum: checksumOf(parameters)}
	}
	for _, c := range []struct {
		name    string
		sending *Properties
		body    string
		want    bool
	}{
		{"the same parameters", properties("p", `{"a":2}`), `{"service_id":"s","parameters":{"a":2}}`, true},
		{"other parameters", properties("p", `{"a":2}`), `{"service_id":"s","parameters":{"a":3}}`, false},
		{"no parameters, though they changed", properties("p", `{"a":2}`), `{"service_id":"s"}`, false},
		{"a plan change alone", properties("q", `{"a":1}`), `{"service_id":"s","plan_id":"q"}`, true},
		{"another plan", properties("p", `{"a":2}`), `{"service_id":"s","plan_id":"q","parameters":{"a":2}}`, false},
		{"another service", properties("p", `{"a":2}`), `{"service_id":"t","parameters":{"a":2}}`, false},
		{"nothing in progress", nil, `{"service_id":"s","parameters":{"a":1}}`, false},
	} {
		instance := Instance{Spec: Spec{ClusterClassID: "s"}, Status: Status{Accepted: properties("p", `{"a":1}`), InProgress: c.sending}}
		request, err := osb.ParseRequest([]byte(c.body))
		rig.Must(t, err)
		if got := instance.IsSending(request); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestChecksumIsThatOfRealControllers(t *testing.T) {
	for _, controller := range []string{"sc-head", "drycc"} {
		var list struct {
			Items []Instance `json:"items"`
		}
		rig.Must(t, json.Unmarshal(rig.ReadReference(t, "recordings/cluster/serviceinstances-"+controller+"-4-after.json"), &list))
		checked := 0
		for _, instance := range list.Items {
			accepted := instance.Status.Accepted
			if len(accepted.Redacted()) > 0 {
				continue
			}
			checked++
			if got := Checksum(decodeParameters(accepted.Parameters)); got != accepted.Checksum {
				t.Errorf("%s, %s: got %s, want %s", controller, instance.Name(), got, accepted.Checksum)
			}
		}
		if checked == 0 {
			t.Errorf("%s: no instance has only inline parameters", controller)
		}
	}
}
