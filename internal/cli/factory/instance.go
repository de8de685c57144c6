package factory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// HintTimeout bounds look-ups that only add to a message.
const HintTimeout = 3 * time.Second

const maxNearby = 12

// RecordStore keeps a record, and a failed step's last lines.
type RecordStore interface {
	store.Store
	store.LogStore
}

// Instance is one component on one cluster, as flags and settings select it.
type Instance struct {
	Settings    *steps.Settings
	Tree        *steps.Tree // nil for a command that reads none
	Namespace   string
	ClusterName string
	Cluster     *cluster.Cluster // nil with --state-file alone
	Store       RecordStore
	Assumed     driver.Assumed
	// Looked says where a command has looked for all records.
	Looked string
	// Foreign is set for a namespace that the settings are not about.
	Foreign bool
}

// InNamespace is the instance as it would be with its record in another namespace of its cluster.
func (i *Instance) InNamespace(namespace string) *Instance {
	other := *i
	other.Namespace = namespace
	other.Foreign = true
	if configMaps, inCluster := i.Store.(*store.ConfigMapStore); inCluster {
		other.Store = configMaps.Beside(namespace, i.Settings.Name)
	}
	return &other
}

// Connect gives the instance its cluster, and a store in that cluster unless it has one. It sends nothing.
func (i *Instance) Connect(kubeconfig *cluster.Kubeconfig, contextName string) error {
	connected, err := kubeconfig.Connect(contextName)
	if err != nil {
		return unreachable(err)
	}
	i.Cluster = connected
	if i.Store != nil {
		return nil
	}
	core, err := connected.Core()
	if err != nil {
		return unreachable(err)
	}
	configMaps := store.NewConfigMapStore(core, i.Namespace, i.Settings.Name, connected.Now)
	configMaps.Labels = i.Settings.Labels
	i.Store = configMaps
	return nil
}

func unreachable(err error) error {
	if err == nil {
		return nil
	}
	return &cluster.Error{Doing: "read the record", Cause: err}
}

// Nearby helps someone who found no record because of a wrong name or namespace. The first fact says where the record was looked for.
func (i *Instance) Nearby(ctx context.Context) []plan.Fact {
	ctx, cancel := context.WithTimeout(ctx, HintTimeout)
	defer cancel()
	facts := []plan.Fact{{Label: "looked", Text: "in " + i.Store.String()}}
	found := func(name steps.Component, flags string) {
		facts = append(facts, plan.Fact{Label: "found", Text: fmt.Sprintf("a record for %s: use %s--name %[1]s", name, flags)})
	}
	listed, _ := i.Store.List(ctx) // Without the list, there is only one hint less.
	for _, entry := range listed {
		if entry.Name != i.Settings.Name {
			found(entry.Name, "")
		}
	}
	if configMaps, ok := i.Store.(*store.ConfigMapStore); ok {
		elsewhere := configMaps.Elsewhere(ctx)
		for _, namespace := range slices.Sorted(maps.Keys(elsewhere)) {
			for _, name := range elsewhere[namespace] {
				found(name, "-n "+namespace+" ")
			}
		}
	}
	return facts[:min(len(facts), maxNearby)]
}
