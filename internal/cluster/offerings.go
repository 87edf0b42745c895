package cluster

import (
	"cmp"
	"sync"
	"sync/atomic"

	"osb-proxy/internal/schema"
	"osb-proxy/internal/servicecatalog"
)

// offerings is the cluster's copy of the brokers' catalogs. Unlike the proxy's own, it needs no
// credentials, so it is there from the start.
type offerings struct {
	classes scoped[*servicecatalog.Class]
	plans   scoped[*servicecatalog.Plan]
	// compiled maps a class's name to its *schema.Catalog. Any change replaces the whole map.
	compiled atomic.Pointer[sync.Map]
}

func followOfferings(a *Agent) *offerings {
	o := new(offerings)
	forget := func() { o.compiled.Store(new(sync.Map)) }
	forget()
	o.classes = followScoped(a, clusterServiceClasses, serviceClasses, trimClass, forget)
	o.plans = followScoped(a, clusterServicePlans, servicePlans, trimPlan, forget)
	return o
}

func trimClass(object []byte) (*servicecatalog.Class, string, error) {
	class, err := decode[servicecatalog.Class](object)
	return class, "", err
}

// trimPlan indexes by the name of the class.
func trimPlan(object []byte) (*servicecatalog.Plan, string, error) {
	plan, err := decode[servicecatalog.Plan](object)
	return plan, joinName(plan.Metadata.Namespace, plan.ClassName()), err
}

// classOf returns an instance's class, or nil.
func (o *offerings) classOf(instance *servicecatalog.Instance) *servicecatalog.Class {
	namespace := ""
	if instance.Spec.IsNamespaced() {
		namespace = instance.Metadata.Namespace
	}
	class, _ := o.classes.get(joinName(namespace, cmp.Or(instance.Spec.ClusterClassRef.Name, instance.Spec.ClassRef.Name)))
	return class
}

// catalog returns the catalog of one class.
func (o *offerings) catalog(class *servicecatalog.Class) (*schema.Catalog, error) {
	name := class.Metadata.String()
	compiled := o.compiled.Load()
	if catalog, found := compiled.Load(name); found {
		return catalog.(*schema.Catalog), nil
	}
	catalog, err := servicecatalog.NewCatalog(class, o.plans.of(name).lookUp(name)...)
	if err == nil {
		compiled.Store(name, catalog)
	}
	return catalog, err
}
