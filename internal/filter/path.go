package filter

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"osb-proxy/internal/schema"
)

// Path is a place in the parameters, as a rule names it.
type Path []segment

type segment struct {
	name string
	kind segmentKind
	glob *regexp.Regexp
}

type segmentKind uint8

const (
	member segmentKind = iota
	everyItem
	everyChild
	matchingMember
)

func (s segment) matches(name string, isItem bool) bool {
	switch s.kind {
	case member:
		return !isItem && s.name == name
	case matchingMember:
		return !isItem && s.glob.MatchString(name)
	case everyItem:
		return isItem
	}
	return true
}

var errPath = errors.New("write a path as name, outer.inner or list[].inner")

// ParsePath reads a path such as region, data.edition or disks[].type. A backslash takes the next
// character as it is, for names that hold a dot or a bracket.
func ParsePath(text string) (Path, error) { return parsePath(text, false) }

// ParsePattern is ParsePath, but in a name * stands for any text and ? for any character.
func ParsePattern(text string) (Path, error) { return parsePath(text, true) }

// pathStep is a name, any number of [] or [*], and a dot.
var pathStep = regexp.MustCompile(`^(?s)((?:\\.|[^\\.\[])+)((?:\[\*?\])*)\.`)

func parsePath(text string, globs bool) (Path, error) {
	var parsed Path
	for rest := text + "."; rest != ""; {
		step := pathStep.FindStringSubmatch(rest)
		if step == nil {
			return nil, errPath
		}
		parsed = append(parsed, parseName(step[1], globs))
		for range strings.Count(step[2], "[") {
			parsed = append(parsed, segment{kind: everyItem})
		}
		rest = rest[len(step[0]):]
	}
	if parsed[len(parsed)-1].kind == everyItem {
		return nil, errPath
	}
	return parsed, nil
}

var wildcards = map[rune]string{'*': ".*", '?': "."}

func parseName(text string, globs bool) segment {
	var name, expression strings.Builder
	escaped := false
	isGlob := false
	for _, r := range text {
		switch {
		case !escaped && r == '\\':
			escaped = true
			continue
		case !escaped && globs && wildcards[r] != "":
			isGlob = true
			expression.WriteString(wildcards[r])
		default:
			expression.WriteString(regexp.QuoteMeta(string(r)))
		}
		name.WriteRune(r)
		escaped = false
	}
	if isGlob {
		return segment{name.String(), matchingMember, regexp.MustCompile("^(?s)" + expression.String() + "$")}
	}
	return segment{name: name.String()}
}

// mayExistAt reports whether the schemas declare the path, or declare nothing where it leads.
func (p Path) mayExistAt(at *schema.Parameter) bool {
	if len(p) == 0 {
		return true
	}
	if p[0].kind == everyItem {
		return p[1:].mayExistAt(at.Inside(""))
	}
	names := at.Names()
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		return p[0].matches(name, false) && p[1:].mayExistAt(at.Inside(name))
	})
}
