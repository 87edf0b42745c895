package rig

import (
	"slices"
	"strconv"
	"strings"
)

// Sum adds up the series in a Prometheus exposition that have this name and hold all of these texts.
func Sum(exposition, name string, labels ...string) float64 {
	sum := 0.0
	for line := range strings.Lines(exposition) {
		named := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		lacksLabel := slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) })
		if named && !lacksLabel {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}
