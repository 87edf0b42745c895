package differential

import (
	"fmt"
	"reflect"

	"osb-proxy/test/sim"
)

// path is the place of a provision-only value.
type path struct {
	key string
	// disk is the name by which the broker knows an item of disks, and position its place in the request.
	disk     string
	position int
	// member is empty at the top level.
	member string
}

// innerPaths returns the places inside these parameters where a provision-only member can be.
func innerPaths(parameters sim.Object) []path {
	var paths []path
	if parameters["network"] != nil {
		paths = append(paths, path{key: "network", member: "cidr"})
	}
	disks, _ := parameters["disks"].([]any)
	for i, disk := range disks {
		paths = append(paths, path{key: "disks", disk: diskName(disk), position: i, member: "type"})
	}
	return paths
}

func diskName(disk any) string { return disk.(sim.Object)["name"].(string) }

func (p path) String() string {
	switch {
	case p.member == "":
		return p.key
	case p.key == "disks":
		return fmt.Sprintf("%s[%d].%s", p.key, p.position, p.member)
	}
	return p.key + "." + p.member
}

func (p path) name() string {
	if p.member == "" {
		return p.key
	}
	return p.member
}

// holder returns the object that holds the value, or nil.
func (p path) holder(parameters sim.Object) sim.Object {
	if p.member == "" {
		return parameters
	}
	value := parameters[p.key]
	disks, _ := value.([]any)
	for _, disk := range disks {
		if diskName(disk) == p.disk {
			value = disk
		}
	}
	holder, _ := value.(sim.Object)
	return holder
}

// in returns the value, or nil.
func (p path) in(parameters sim.Object) any { return p.holder(parameters)[p.name()] }

func (p path) same(a, b sim.Object) bool { return reflect.DeepEqual(p.in(a), p.in(b)) }

// clone returns a deep copy, which is never nil.
func clone(parameters sim.Object) sim.Object {
	copied := sim.Object{}
	for key, value := range parameters {
		copied[key] = cloneValue(value)
	}
	return copied
}

func cloneValue(value any) any {
	switch value := value.(type) {
	case sim.Object:
		return clone(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = cloneValue(item)
		}
		return items
	}
	return value
}
