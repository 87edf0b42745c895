package servicecatalog

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestObjectNames(t *testing.T) {
	for id, name := range map[string]string{
		"09b398f8-f3c1":         "09b398f8-f3c1",
		"db_small":              "dbz5fzsmall",
		"-Az.é.":                "z2dzz41zz7az.ze9zz2ez",
		"a.-b-.c":               "a.z2dzb-z2ezc",
		strings.Repeat("a", 64): strings.Repeat("a", 30) + "-014842d480b571495a4a0363793f7367",
	} {
		if got := objectName(id); got != name {
			t.Errorf("objectName(%q) = %q, want %q", id, got, name)
		}
	}
	if id := idOfObject("azure-small"); id != "azure-small" {
		t.Errorf("the name of an early version's object gives %q", id)
	}
}

func TestAnObjectNameGivesItsIDOrNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.StringMatching(`[a-zA-C0-9._é-]{1,40}`).Draw(t, "id")
		name := objectName(id)
		if got := idOfObject(name); got != id && (got != "" || len(name) < 62) {
			t.Fatalf("%q has the object %q, which gives %q", id, name, got)
		}
	})
}
