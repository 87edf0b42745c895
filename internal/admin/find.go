package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"osb-proxy/internal/store"
)

// Name returns what users call the instance, or "".
func (e Entry) Name() string {
	if e.Record == nil {
		return ""
	}
	return e.Record.Name
}

// Find returns the one record, with its history, that has this id or name at one of these brokers.
func Find(ctx context.Context, records Records, brokers []string, idOrName string) (Entry, error) {
	keys := make([]store.Key, len(brokers))
	for i, broker := range brokers {
		keys[i] = store.NewKey(broker, idOrName)
	}
	found, err := records.Call(ctx, Request{Get: keys})
	if err == nil && len(found.Entries) == 0 && strings.Contains(idOrName, "/") {
		found, err = getNamed(ctx, records, brokers, idOrName)
	}
	entries := found.Entries
	switch {
	case err != nil:
		return Entry{}, err
	case len(entries) == 0:
		return Entry{}, fmt.Errorf("no record of instance %q; it gets one when it is provisioned or updated through the proxy, or adopted. "+
			"Name it as NAMESPACE/NAME, ORG/SPACE/NAME or by its id", idOrName)
	case len(entries) == 1:
		return entries[0], nil
	case entries[0].Broker != entries[1].Broker:
		return Entry{}, fmt.Errorf("several brokers have an instance %q; pass --broker", idOrName)
	default:
		return Entry{}, fmt.Errorf("several instances have had the name %q, such as %q and %q; give an id", idOrName, entries[0].Instance, entries[1].Instance)
	}
}

func getNamed(ctx context.Context, records Records, brokers []string, name string) (Response, error) {
	var keys []store.Key
	err := Each(ctx, records, false, func(e Entry) error {
		if e.Name() == name && slices.Contains(brokers, e.Broker) {
			keys = append(keys, e.Key)
		}
		return nil
	})
	if err != nil || len(keys) == 0 {
		return Response{}, err
	}
	return records.Call(ctx, Request{Get: keys})
}

// ErrOtherCluster guards against pruning by the instances of a cluster that the records are not about.
var ErrOtherCluster = errors.New("the cluster has none of the instances on record, so it may be another one; " +
	"check --context, or drop records with instances forget")

// Gone returns the entries whose instance is not among a cluster's. Cloud Foundry's are never gone.
// Those with no name could be from any platform, and count only if unnamed is true.
func Gone(entries []Entry, clusterIDs []string, unnamed bool) ([]Entry, error) {
	inCluster := map[string]bool{}
	for _, id := range clusterIDs {
		inCluster[store.NewKey("", id).Instance] = true
	}
	var gone []Entry
	sameCluster := false
	for _, e := range entries {
		fromKubernetes := strings.Count(e.Name(), "/") == 1
		if inCluster[e.Instance] {
			sameCluster = true
		} else if fromKubernetes || (unnamed && e.Name() == "") {
			gone = append(gone, e)
		}
	}
	if len(gone) > 0 && !sameCluster {
		return nil, ErrOtherCluster
	}
	return gone, nil
}
