package servicecatalog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/schema"
)

const osbaService = "b43b4bba-5741-4d98-a10b-17dc5cee0175"

var testSchemas = `{"service_instance": {
	"create": {"parameters": {"properties": {"location": {}, "tags": {}, "spark.version": {}, "admin": {}, "size": {}}}},
	"update": {"parameters": {"additionalProperties": false, "properties": {"size": {"maximum": 9}}}}}}`

func testCatalog(t *testing.T) *schema.Catalog {
	t.Helper()
	catalog, err := schema.Parse(fmt.Appendf(nil, `{"services": [{"id": %q, "name": "db", "plans": [
		{"id": "db_small", "name": "small", "schemas": %s, "plan_updateable": true}, {"id": "db_large", "name": "large", "schemas": %[2]s}]}]}`,
		osbaService, testSchemas))
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func rejected(code, description string) string {
	return "{conditions: [{type: Failed, status: 'True', reason: UpdateInstanceCallFailed, message: 'ServiceBroker returned a failure for update call; " +
		"update will not be retried: Status: 400; ErrorMessage: " + code + "; Description: " + description + "; ResponseError: <nil>'}]}"
}

func unrecognized(name string) string {
	return rejected("ValidationError", "The value provided for "+name+" is invalid: unrecognized field")
}

func notReady(operation, status, reason, message string) string {
	return fmt.Sprintf("{currentOperation: %q, conditions: [{type: Ready, status: %q, reason: %s, message: %q}]}", operation, status, reason, message)
}

func TestDiagnose(t *testing.T) {
	const (
		retry      = `{"spec":{"updateRequests":1}}`
		inline     = "{location: a, size: 1, tags: {team: a}, spark.version: '3'}"
		fromSecret = ", parametersFrom: [{secretKeyRef: {name: s, key: k}}]"
		redacted   = "{location: <redacted>, admin: <redacted>, size: 1}"
		eof        = `Patch "http://osba": EOF`
	)
	edited := func(members string) string { return "parameters: {<<: " + inline + ", " + members + "}" }
	refusal := rejected("ProvisionOnlyParameterChanged", "Any words; location is immutable.")
	for name, c := range map[string]struct {
		spec, accepted, status, secret string
		noCatalog                      bool
		want                           Prospect
		command                        string // The patch, or empty for no command.
		says, never                    string
	}{
		"an unchanged value": {spec: edited("size: 2"), status: unrecognized("location"), want: Yes, command: retry},
		"an edited tag": {
			spec: edited("tags: {team: b}"), status: unrecognized("location"), want: No,
			command: `[{"op":"add","path":"/spec/parameters/tags","value":{"team":"a"}}]`, says: "changes tags, which can only be set at provisioning",
		},
		"an edited tag, with no catalog": {
			spec: edited("tags: {team: b}"), status: unrecognized("location"), noCatalog: true, want: Unknown, command: retry, says: "new value of: tags",
		},
		"the rejected value has changed, with no catalog": {
			spec: edited("location: b, size: 2"), status: unrecognized("location"), noCatalog: true, want: No,
			command: `[{"op":"add","path":"/spec/parameters/location","value":"a"}]`,
		},
		"a number that the controller has rounded": {
			spec: "parameters: {admin: 1234567890123456789, size: 2}", accepted: "{admin: 1234567890123456800, size: 1}",
			status: unrecognized("admin"), want: Yes, command: retry,
		},
		"a typo": {
			spec: edited("sise: 2"), status: unrecognized("sise"), want: No,
			command: `[{"op":"remove","path":"/spec/parameters/sise"}]`, says: "no parameter sise", never: "provision",
		},
		"a typo, with no catalog": {
			spec: edited("sise: 2"), status: unrecognized("sise"), noCatalog: true, want: No,
			command: `[{"op":"remove","path":"/spec/parameters/sise"}]`, never: "provision",
		},
		"a name with a dot": {
			spec: edited("spark.version: '4'"), status: refusal, want: No,
			command: `[{"op":"add","path":"/spec/parameters/spark.version","value":"3"}]`, says: "spark.version", never: "Secret",
		},
		"a refusal, with no catalog": {
			spec: edited("spark.version: '4'"), status: refusal, noCatalog: true, want: No,
			command: `[{"op":"add","path":"/spec/parameters/spark.version","value":"3"}]`, never: "Secret",
		},
		"a refusal of nothing that shows": {spec: edited("size: 1"), status: refusal, want: Unknown, command: retry, says: "forget", never: "Secret"},
		"a value past the schema": {
			spec: edited("size: 10"), status: unrecognized("location"), want: No,
			command: `[{"op":"add","path":"/spec/parameters/size","value":1}]`, says: "(maximum)",
		},
		"a rejection that says nothing": {spec: edited("size: 2"), status: rejected("<nil>", "<nil>"), want: Unknown, command: retry},
		"a rejection with nothing to strip": {
			spec: "parameters: {size: 2}", accepted: "{size: 1}", status: rejected("<nil>", "Over quota"), want: No,
			command: `[{"op":"add","path":"/spec/parameters/size","value":1}]`, never: "quota",
		},

		"a Secret that was not read": {
			spec: "parameters: {size: 2}" + fromSecret, accepted: redacted, status: unrecognized("admin"), want: Unknown, command: retry, says: "was not read",
		},
		"a Secret that must have changed": {
			spec: "parameters: {size: 1}" + fromSecret, accepted: redacted, status: unrecognized("admin"), want: Unknown, command: retry, says: "Secret has changed",
		},
		"a Secret that is the same": {
			spec: "parameters: {size: 2}" + fromSecret, accepted: redacted, secret: `{"location":"a","admin":"b"}`,
			status: unrecognized("admin"), want: Yes, command: retry,
		},
		"a Secret that differs": {
			spec: "parameters: {size: 2}" + fromSecret, accepted: redacted, secret: `{"location":"hunter2","admin":"b"}`,
			status: unrecognized("admin"), want: Unknown, command: retry, says: "Secret has changed", never: "hunter2",
		},
		"a refusal for a Secret that may be mended": {
			spec: "parameters: {size: 1}" + fromSecret, accepted: redacted, status: refusal, want: Unknown, command: retry, says: "in the Secret",
		},
		"a refusal for a mended Secret, beside a good edit": {
			spec: "parameters: {size: 2}" + fromSecret, accepted: redacted, secret: `{"location":"a","admin":"b"}`, status: refusal, want: Unknown,
			command: `[{"op":"add","path":"/spec/parameters/size","value":1}]`, says: "a retry works once",
		},
		"a missing Secret": {spec: fromSecret[2:], status: notReady("", "False", "ErrorWithParameters", ""), want: No, says: "missing"},

		"the same plan by its object": {
			spec: "clusterServicePlanName: dbz5fzsmall, " + edited("size: 2"), status: unrecognized("location"), want: Yes, command: retry,
		},
		"another plan by its object": {
			spec: "clusterServicePlanName: dbz5fzlarge, " + edited("size: 1"), status: rejected("<nil>", "No"), want: No,
			command: `[{"op":"replace","path":"/spec/clusterServicePlanName","value":"dbz5fzsmall"}]`, says: "from plan small to db_large",
		},
		"another namespaced plan": {
			spec: "servicePlanExternalName: large, " + edited("size: 1"), status: rejected("<nil>", "No"), noCatalog: true, want: No,
			command: `[{"op":"replace","path":"/spec/servicePlanExternalName","value":"small"}]`,
		},

		"a dropped connection": {spec: "parameters: {size: 2}", status: notReady("Update", "False", "ErrorCallingUpdateInstance", eof), want: Yes},
		"a dropped connection and a bad value": {
			spec: "parameters: {size: 10}", status: notReady("Update", "False", "ErrorCallingUpdateInstance", eof), want: No, says: "unlocks",
		},
		"a conflict":         {spec: edited("size: 2"), status: notReady("Update", "False", "UpdateInstanceCallFailed", "Status: 409"), want: Unknown, says: "409"},
		"wrong credentials":  {spec: edited("size: 2"), status: notReady("Update", "False", "UpdateInstanceCallFailed", "Status: 401"), want: No, says: "credentials"},
		"a failing deletion": {spec: edited("size: 1"), status: notReady("Deprovision", "Unknown", "DeprovisionCallFailed", ""), want: No, says: "deleting it fails"},
		"a hung operation": {
			spec: edited("size: 2"), status: "{currentOperation: Update, operationStartTime: '2027-01-01T10:00:00Z'}", want: No, says: "update has run for 26 hours",
		},
		"an operation at work": {spec: edited("size: 2"), status: "{currentOperation: Update, operationStartTime: '2027-01-02T11:30:00Z'}"},
		"a failed run whose reason has a status": {
			spec: edited("size: 2"), want: Unknown, command: `[{"op":"add","path":"/spec/parameters/size","value":1}]`, says: "after the broker had accepted",
			status: "{conditions: [{type: Failed, status: 'True', message: 'Update call failed: Status: 400'}]}",
		},
		"a message in no known form": {
			spec: edited("size: 2"), status: "{conditions: [{type: Failed, status: 'True', message: Oops}]}", want: Unknown, command: retry, says: "not known",
		},
		"an instance that failed at OSBA": {spec: edited("size: 2"), status: rejected("InstanceFailedAtBroker", ""), want: No, says: "new instance"},
		"an edit since the failure":       {spec: edited("size: 2"), status: "{observedGeneration: 2, <<: " + unrecognized("location") + "}", want: Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			if c.accepted == "" {
				c.accepted = inline
			}
			if !strings.Contains(c.spec, "ervicePlan") {
				c.spec += ", clusterServicePlanExternalName: small"
			}
			text := fmt.Sprintf(`kind: ServiceInstance
metadata: {name: db, namespace: shop, generation: 3}
spec: {clusterServiceClassName: %s, %s}
status:
  <<: %s
  reconciledGeneration: 1
  externalProperties: {clusterServicePlanExternalID: db_small, clusterServicePlanExternalName: small, parameters: %s, parameterChecksum: %s}
---
{kind: Secret, metadata: {name: s, namespace: shop}, stringData: {k: %q}}`,
				osbaService, c.spec, c.status, c.accepted, checksumOf(`{"admin":"b","location":"a","size":1}`), c.secret)
			var instance *Instance
			reader := Reader{Secrets: Secrets{}, Instance: func(i *Instance) error { instance = i; return nil }}
			if err := reader.Read(strings.NewReader(text)); err != nil {
				t.Fatal(err)
			}
			facts := Facts{Broker: explain.Broker{Policy: new(filter.DefaultPolicy())}, Secrets: reader.Secrets, Now: time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)}
			if !c.noCatalog {
				facts.Broker.Catalog = testCatalog(t)
			}

			d := Diagnose(instance, facts)
			if d == nil || c.want == "" {
				if d != nil || c.want != "" {
					t.Fatalf("got %+v, want %q", d, c.want)
				}
				return
			}
			_, patch, _ := strings.Cut(d.Command, " -p ")
			words := fmt.Sprint(d.Cause, d.Doubts, d.Advice)
			if d.RetryFixes != c.want || strings.Trim(patch, "'") != c.command {
				t.Errorf("got %s with %s, want %s with %s: %s", d.RetryFixes, patch, c.want, c.command, words)
			}
			if !strings.Contains(words, c.says) || (c.never != "" && strings.Contains(words, c.never)) {
				t.Errorf("it should say %q and never %q: %s", c.says, c.never, words)
			}
			if d.NeedsAttach && c.status == refusal {
				t.Error("it says to attach a broker whose answer came from the proxy")
			}
		})
	}
}
