package profile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var requestKeys = []string{"region", "zone", "size", "network", "spark.version", "version", "disk-type"}

// telling maps a rejection to the keys that it names.
var telling = map[string]string{
	`The value provided for region is invalid: unrecognized field`:                                  "region",
	`additional properties are not allowed: region, zone`:                                           "region zone",
	`plan defined properties cannot be changed: disk-type`:                                          "disk-type",
	`The parameter "region" is not updatable.`:                                                      "region",
	`while validating update parameters: at '': additional properties 'zone', 'region' not allowed`: "region zone",
	`Service broker error: [parameters]: Unknown arguments: zone, region, AttributeType.`:           "region zone",

	`jsonschema: '' does not validate with file:///s.json#/additionalProperties: additionalProperties 'region' not allowed`: "region",
	`(root): Additional property region is not allowed; (root): Additional property zone is not allowed`:                    "region zone",
	`json: unknown field "region"`:                                "region",
	"1 error(s) decoding:\n\n* '' has invalid keys: region, zone": "region zone",
	`[{"instancePath":"","schemaPath":"#/additionalProperties","keyword":"additionalProperties","params":{"additionalProperty":"region"},"message":"must NOT have additional properties"}]`: "region",
	`[{"keyword":"additionalProperties","dataPath":"","schemaPath":"#/additionalProperties","params":{"additionalProperty":"zone"}}]`:                                                       "zone",
	`instance is not allowed to have the additional property "region"`:                                                                                                                      "region",
	`"region" is not allowed. "zone" is not allowed`:                                                                                                                                        "region zone",
	`Unrecognized key(s) in object: 'region', 'zone'`:                                                                                                                                       "region zone",
	`[{"code":"unrecognized_keys","keys":["region","zone"],"path":[],"message":"Unrecognized key(s) in object: 'region', 'zone'"}]`:                                                         "region zone",
	`Additional properties are not allowed ('region', 'zone' were unexpected)`:                                                                                                              "region zone",
	"Additional properties are not allowed ('region' was unexpected)\n\nFailed validating 'additionalProperties' in schema:\n    {'properties': {'size': {}}}":                              "region",
	`The property '#/' contains additional properties ["region", "zone"] outside of the schema when none are allowed in schema 1fcf`:                                                        "region zone",
	`#: extraneous key [region] is not permitted`:                                                                                                                                           "region",
	`$.region: is not defined in the schema and the schema does not allow additional properties`:                                                                                            "region",
	`[: property 'region' is not defined in the schema and the schema does not allow additional properties]`:                                                                                "region",
	`Unrecognized field "region" (class a.Update), not marked as ignorable (one known property: "size"]) (through reference chain: a.Update["region"])`:                                     "region",

	`region is immutable`:                                     "region",
	`region is immutable, zone is immutable`:                  "region zone",
	`region and zone are immutable.`:                          "region zone",
	`Field 'region' is immutable and cannot be changed`:       "region",
	`bad request: region cannot be updated`:                   "region",
	"The parameter `region` can't be changed after creation.": "region",
	`region is not allowed in an update`:                      "region",
	`spark.version cannot be updated`:                         "spark.version",
	`unknown keys: region, zone`:                              "region zone",
	`unknown key(s): zone, spark.version.`:                    "zone spark.version",
	`unknown keys: [region, zone]`:                            "region zone",
	`unknown key region, size is too large`:                   "region",
	`unknown keys: region; the known keys are: size`:          "region",
	`unknown keys: network.zone, region`:                      "region",
	`unrecognized field "region"`:                             "region",
	`these parameters cannot be updated: region, zone`:        "region zone",
	`cannot update immutable field region`:                    "region",
}

// misleading rejections name no top-level key.
var misleading = []string{
	``,
	`parameter not updatable`, // The Ansible broker.
	`data must NOT have additional properties`,

	// A key is only mentioned.
	`size is too large for region`,
	`size cannot be updated while region is x`,
	`size cannot be changed to 5`,
	`a size of 5 in this region is not allowed`,
	`a backup in another region is not allowed`,
	`invalid parameters: size`,
	`unknown parameter value for region`,
	`unknown region: mars`,
	`"size" is not allowed to be empty`,
	`The value provided for region is invalid: field value is invalid`,

	// An inner key has the same name.
	`The value provided for network.region is invalid: unrecognized field`,
	`The value provided for network[0].region is invalid: unrecognized field`,
	`at '/network': additional properties 'region' not allowed`,
	`jsonschema: '/network' does not validate with s.json: additionalProperties 'region' not allowed`,
	`network: Additional property region is not allowed`,
	`network.0: Additional property a is not allowed; network.0: Additional property region is not allowed`,
	`'Network' has invalid keys: region`,
	`[{"instancePath":"/network","keyword":"additionalProperties","params":{"additionalProperty":"region"}}]`,
	`instance.network is not allowed to have the additional property "region"`,
	`"network.region" is not allowed`,
	`[{"code":"unrecognized_keys","keys":["region"],"path":["network"],"message":"Unrecognized key(s) in object: 'region'"}]`,
	"Additional properties are not allowed ('region' was unexpected)\n\nFailed validating 'additionalProperties' in schema['properties']['network']:",
	`The property '#/network' contains additional properties ["region"] outside of the schema when none are allowed`,
	`#/network: extraneous key [region] is not permitted`,
	`$.network.region: is not defined in the schema and the schema does not allow additional properties`,
	`$.network: property 'region' is not defined in the schema and the schema does not allow additional properties`,
	`Unrecognized field "region" (class a.Net), not marked as ignorable (through reference chain: a.Update["network"]->a.Net["region"])`,
	`unknown key region in network`,
	`region in network is immutable`,
	"network:\n - name is immutable\n - region is immutable",
	`/network/region is immutable`,

	// Only a part of the name is a key.
	`spark is immutable`,
	`hive.version is immutable`,
	`hive:version is immutable`,
	`unknown key: version.major`,
	`subregion is immutable`,
	`unknown key: region-id`,
	`Region is immutable`,
	"unknown key:" + strings.Repeat(" a,", maxDescription) + " region",
}

func TestRejectionsThatNameKeys(t *testing.T) {
	for description, want := range telling {
		if got := readRejection(description, requestKeys).Keys; !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s\n got %q, want %s", description, got, want)
		}
	}
}

func TestOnlySomeWordingsSayThatAKeyIsUnknown(t *testing.T) {
	got := readRejection("unknown key: region; zone is immutable", requestKeys)
	if !slices.Equal(got.Keys, []string{"region", "zone"}) || !slices.Equal(got.Unknown, []string{"region"}) {
		t.Errorf("got %+v", got)
	}
}

func TestRejectionsThatNameNoKey(t *testing.T) {
	for _, description := range misleading {
		if got := readRejection(description, requestKeys).Keys; got != nil {
			t.Errorf("%.200s\n got %q", description, got)
		}
	}
}

func TestEachWordingHasOneGroupAndAnExample(t *testing.T) {
	for _, wording := range slices.Concat(unknownWordings, fixedWordings) {
		pattern := regexp.MustCompile(`(?i)` + placeholders.Replace(wording.pattern))
		shown := false
		for description := range telling {
			shown = shown || pattern.MatchString(description)
		}
		if pattern.NumSubexp() != 1 || !shown {
			t.Errorf("%s: %s has %d groups; has an example: %v", wording.source, wording.pattern, pattern.NumSubexp(), shown)
		}
	}
}

func TestNoWordingIsRuledOutThatMatches(t *testing.T) {
	for _, description := range slices.Concat(slices.Collect(maps.Keys(telling)), misleading) {
		for _, wording := range compiledWordings() {
			if wording.MatchString(description) && !hasWords(strings.ToUpper(description), wording.tree) {
				t.Errorf("%.200s\n is ruled out for %s", description, wording)
			}
		}
	}
}

func BenchmarkReadRejection(b *testing.B) {
	b.Run("typical", func(b *testing.B) {
		for b.Loop() {
			readRejection("The value provided for region is invalid: unrecognized field", requestKeys)
		}
	})
	for name, unit := range map[string]string{"list": "a, ", "findings": "a is immutable, ", "quotes": `"'`} {
		description := strings.Repeat(unit, maxDescription/len(unit))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				readRejection(description, requestKeys)
			}
		})
	}
}
