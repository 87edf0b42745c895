package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// instanceList writes what kubectl would print for n instances, all Failed, as JSON and as YAML.
func (b *bench) instanceList(n int) {
	spec := sim.Object{
		"externalID": "@id", "clusterServiceClassExternalName": "azure-postgresql-9-6", "clusterServicePlanExternalName": "basic",
		"clusterServiceClassRef": sim.Object{"name": sim.Azure.Service}, "parameters": rig.Parameters("sslEnforcement", "enabled"),
	}
	failed := sim.Object{"type": "Failed", "status": "True", "reason": "UpdateInstanceCallFailed", "lastTransitionTime": "2027-01-02T08:59:13Z",
		"message": "Status: 400; ErrorMessage: ValidationError; Description: The value provided for location is invalid: unrecognized field"}
	item := sim.Object{
		"apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": "ServiceInstance", "spec": spec,
		"metadata": sim.Object{"name": "db-@id", "namespace": "shop", "annotations": sim.Object{"kubectl.kubernetes.io/last-applied-configuration": gen.Text(spec)}},
		"status": sim.Object{"conditions": []any{failed}, "reconciledGeneration": 1, "externalProperties": sim.Object{
			"clusterServicePlanExternalID": sim.Azure.Plan, "clusterServicePlanExternalName": "basic", "parameters": rig.Parameters(),
		}},
	}
	list := func(one, separator string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = strings.ReplaceAll(one, "@id", fmt.Sprintf("%08x-5a41-4a0b-9d53-0d5e6f1c8a21", uint32(i*2654435761)))
		}
		return strings.Join(items, separator)
	}
	b.write("list.json", `{"apiVersion":"v1","items":[`+list(string(must(json.MarshalIndent(item, "        ", "    "))), ",\n")+`],"kind":"List"}`)
	b.write("list.yaml", "apiVersion: v1\nitems:\n"+list(string(must(yaml.Marshal([]any{item}))), "")+"kind: List\n")
}

const firstID = "00000000-5a41-4a0b-9d53-0d5e6f1c8a21"

// timedCommands run in this order, on what the earlier ones have left. The table shows only line.
var timedCommands = []struct{ line, rest string }{
	{"adopt list.json", ""},
	{"adopt list.yaml", "--data-dir other"},
	{"recover list.json", ""},
	{"recover list.json --catalog catalog.json", ""},
	{"explain --catalog catalog.json list.json list.json", ""},
	{"instances list", ""},
	{"instances show", firstID},
	{"instances export backup", ""},
	{"instances import backup", "--data-dir restored --key-file data/fingerprint.key"},
	{"instances forget", firstID},
	{"plans plans.json", ""},
	{"check --config brokers", ""},
}

// commands times each command on small and large input, on both cores.
func (b *bench) commands() {
	rows := make([][]string, len(timedCommands))
	for i, command := range timedCommands {
		rows[i] = []string{"`" + command.line + "`"}
	}
	for _, n := range []int{10, 10_000, 100_000} {
		b.commandInput(n)
		for i, command := range timedCommands {
			rows[i] = append(rows[i], b.timeCommand(command.line+" "+command.rest))
		}
	}
	fmt.Print("For each instance, plans reads 40 bytes of catalog, and check a hundredth of a broker file.\n\n")
	header("Command", "10 instances", "10,000", "100,000")
	for _, cells := range rows {
		row(cells...)
	}
}

// commandInput writes the input for n instances, and removes the stores of an earlier round.
func (b *bench) commandInput(n int) {
	for _, name := range []string{"data", "other", "restored"} {
		check(os.RemoveAll(filepath.Join(b.dir, name)))
	}
	b.instanceList(n)
	b.write("plans.json", catalogOf(40*n))
	for i := range max(1, n/100) {
		b.write(fmt.Sprintf("brokers/%d.yaml", i), fmt.Sprintf("name: b%d\nmount: /b%[1]d\nurl: %s\n", i, b.brokerURL()))
	}
}

// timeCommand uses GNU time, because a child's own rusage includes the memory of the process that forked it.
func (b *bench) timeCommand(line string) string {
	args := append([]string{"-c", "0,1", "time", "-f", "%M", "-o", "peak", b.binary}, strings.Fields(line)...)
	cmd := exec.Command("taskset", args...)
	cmd.Dir = b.dir
	cmd.Stderr = os.Stderr
	took := timed(func() { check(cmd.Run()) })
	peak := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(b.dir, "peak")))))
	kilobytes := must(strconv.ParseFloat(peak, 64))
	return fmt.Sprintf("%.2f s, %s", took.Seconds(), mb(kilobytes*1024))
}
