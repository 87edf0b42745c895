package servicecatalog

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrNoInstance says that there is no instance of that name.
var ErrNoInstance = errors.New("there is no such instance")

// Baselines pairs manifests with the instances that they edit. It is keyed by name.
type Baselines map[string][]namespacedBaseline

type namespacedBaseline struct {
	namespace string
	baseline  *Baseline
}

// Add keeps an instance's baseline.
func (all Baselines) Add(i *Instance) {
	name := i.Metadata.Name
	all[name] = append(all[name], namespacedBaseline{i.Metadata.Namespace, i.Baseline()})
}

// Find returns the baseline of the instance that a manifest names, or ErrNoInstance. Manifests often leave
// the namespace to kubectl, so one without it matches its only namesake, whose namespace it gets.
func (all Baselines) Find(manifest *Metadata) (*Baseline, error) {
	namesakes := all[manifest.Name]
	for _, other := range namesakes {
		same := cmp.Or(other.namespace, "default") == cmp.Or(manifest.Namespace, "default")
		onlyChoice := len(namesakes) == 1 && (other.namespace == "" || manifest.Namespace == "")
		if same || onlyChoice {
			manifest.Namespace = cmp.Or(manifest.Namespace, other.namespace)
			return other.baseline, nil
		}
	}
	if manifest.Namespace == "" && len(namesakes) > 1 {
		return nil, fmt.Errorf("there is an instance %s in several namespaces; give its manifest a namespace", manifest.Name)
	}
	return nil, ErrNoInstance
}
