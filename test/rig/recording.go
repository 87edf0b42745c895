package rig

import (
	"bytes"
	"encoding/json"
	"testing"
)

// ReadRecording decodes each line of a recording in the reference data.
func ReadRecording[T any](t testing.TB, name string) []T {
	t.Helper()
	var entries []T
	for line := range bytes.Lines(ReadReference(t, "recordings/"+name)) {
		var entry T
		Must(t, json.Unmarshal(line, &entry))
		entries = append(entries, entry)
	}
	return entries
}
