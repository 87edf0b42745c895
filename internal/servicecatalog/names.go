package servicecatalog

import (
	"cmp"
	"crypto/md5" //nolint:gosec // Service Catalog's choice, for names.
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"osb-proxy/internal/schema"
)

// Service Catalog names the object of a class or plan after its id. It writes each character that a
// name cannot hold, and z itself, in hexadecimal between two z. If the result is too long, it ends
// it with the MD5 of the id. Objects made by early versions have the id as it is.
var (
	escapedName      = regexp.MustCompile(`^([a-y0-9.-]|z[0-9a-f]{1,6}z)*$`)
	escapedCharacter = regexp.MustCompile(`z[0-9a-f]+z`)
	shortenedName    = regexp.MustCompile(`^.{29,30}-[0-9a-f]{32}$`)
)

// idOfObject returns the id that an object is named after, or "" if the name is too short to hold it.
func idOfObject(name string) string {
	if shortenedName.MatchString(name) {
		return ""
	}
	if !strings.Contains(name, "z") || !escapedName.MatchString(name) {
		return name
	}
	return escapedCharacter.ReplaceAllStringFunc(name, func(escape string) string {
		code, _ := strconv.ParseInt(strings.Trim(escape, "z"), 16, 32) // The pattern admits only digits.
		return string(rune(code))
	})
}

// naming is how a spec names a class or a plan. At least one field is set, if it names any.
type naming struct{ name, id, object string }

// matches reports whether n means the class or plan with this id and name.
func (n naming) matches(id, name string) bool {
	switch {
	case n.id != "":
		return n.id == id
	case n.object != "":
		return n.object == id || n.object == objectName(id)
	}
	return n.name != "" && n.name == name
}

// String returns the name or, failing that, the id.
func (n naming) String() string { return cmp.Or(n.name, n.id, idOfObject(n.object), n.object) }

func (s *Spec) class() naming {
	return naming{
		name:   cmp.Or(s.ClusterClassName, s.ClassName),
		id:     cmp.Or(s.ClusterClassID, s.ClassID),
		object: cmp.Or(s.ClusterClassRef.Name, s.ClassRef.Name, s.ClusterClassObject, s.ClassObject),
	}
}

// plan leaves out the reference that the controller writes, which lags behind an edit.
func (s *Spec) plan() naming {
	return naming{
		name:   cmp.Or(s.ClusterPlanName, s.PlanName),
		id:     cmp.Or(s.ClusterPlanID, s.PlanID),
		object: cmp.Or(s.ClusterPlanObject, s.PlanObject),
	}
}

// IsNamespaced reports whether the class is a ServiceClass, rather than a ClusterServiceClass.
func (s *Spec) IsNamespaced() bool {
	return cmp.Or(s.ClassName, s.ClassID, s.ClassObject, s.ClassRef.Name) != ""
}

// ServiceID returns the service's id, or "" if the spec does not show it.
func (s *Spec) ServiceID() string {
	class := s.class()
	return cmp.Or(class.id, idOfObject(class.object))
}

// Service returns the service's name or, failing that, its id.
func (s *Spec) Service() string { return s.class().String() }

// Plan returns the plan's name or id, whichever the spec gives.
func (s *Spec) Plan() string { return s.plan().String() }

// serviceIn returns the id of the service that n means. Where the catalog lacks it, n speaks for itself.
func (n naming) serviceIn(catalog *schema.Catalog) string {
	if catalog == nil {
		return cmp.Or(n.id, idOfObject(n.object), n.String())
	}
	for _, service := range catalog.Services {
		if n.matches(service.ID, service.Name) {
			return service.ID
		}
	}
	return n.String()
}

// planIn is serviceIn for a plan. service may be nil.
func (n naming) planIn(service *schema.Service) string {
	if service != nil {
		for _, plan := range service.Plans {
			if n.matches(plan.ID, plan.Name) {
				return plan.ID
			}
		}
	}
	return n.String()
}

// objectName returns the name that Service Catalog gives the object of a class or plan.
func objectName(id string) string {
	var name strings.Builder
	var previous rune // Zero after an escape.
	for i, r := range id {
		inner := i > 0 && i < len(id)-1
		plain := (r >= 'a' && r <= 'y') || (r >= '0' && r <= '9')
		joins := (r == '-' && previous != '.') || (r == '.' && previous != '.' && previous != '-')
		if plain || (inner && joins) {
			name.WriteRune(r)
			previous = r
		} else {
			fmt.Fprintf(&name, "z%xz", r)
			previous = 0
		}
	}
	const longest, kept = 63, 30
	if name.Len() <= longest {
		return name.String()
	}
	return fmt.Sprintf("%s-%x", strings.TrimSuffix(name.String()[:kept], "."), md5.Sum([]byte(id))) //nolint:gosec // See the import.
}
