package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Problem is one thing wrong with a broker file, or with a flag. It never quotes a value, which
// may be a secret in the wrong place.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitzero"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is the error of a configuration that cannot be used.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// source is where a broker's settings were written. Keys are dotted, as in parameters.rules[0].keep.
type source struct {
	path  string // Empty for the command line.
	lines map[string]int
}

// place puts a message at the line of a key or, if that is missing, of the nearest key around it.
func (s source) place(key, message string) Problem {
	if s.path == "" {
		return Problem{File: cmp.Or(flagOf[key], flagOf["url"]), Message: message}
	}
	if key != "" {
		message = key + ": " + message
	}
	for s.lines[key] == 0 && key != "" {
		key = parentOf(key)
	}
	return Problem{s.path, max(1, s.lines[key]), message}
}

func parentOf(key string) string { return key[:max(0, strings.LastIndexAny(key, ".["))] }

// report collects the problems of one source.
type report struct {
	source
	broken   map[string]bool
	problems Problems
}

func newReport(path string) *report {
	return &report{source: source{path, map[string]int{}}, broken: map[string]bool{}}
}

// problem reports on a key, unless there is a report on it already.
func (r *report) problem(key, format string, args ...any) {
	if !r.broken[key] {
		r.broken[key] = true
		r.problems = append(r.problems, r.place(key, fmt.Sprintf(format, args...)))
	}
}

func (r *report) require(key, value string) {
	if value == "" {
		r.problem(key, "is required")
	}
}

func (r *report) oneOf(key, value string, choices []string) {
	if !slices.Contains(choices, value) {
		r.problem(key, "must be one of %s%s", strings.Join(choices, ", "), suggest(value, choices))
	}
}

// suggest returns a question about the choice that is nearest to text, or "" if none is near.
func suggest(text string, choices []string) string {
	const longest = 40
	if len(text) > longest {
		return ""
	}
	text = strings.ToLower(text)
	best := ""
	least := max(2, utf8.RuneCountInString(text)/3) + 1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(text, choice)
		if choice == text+"_file" {
			distance = 0
		}
		if distance < least {
			best = choice
			least = distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
