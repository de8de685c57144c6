package factory

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
)

// Locate is for commands that need no tree. It finds the record's name and namespace.
func (f *Factory) Locate(need steps.Need) (*Instance, error) {
	// Going on with the default name could look at, or change, another component's record.
	if f.Flags.Dir != flags.DefaultDir && !f.HasTree() && f.Flags.Name == "" && f.Flags.Settings == "" {
		return nil, plan.Usagef("there is no folder %s; correct --dir, or give --name", f.Flags.Dir)
	}
	instance, err := f.ReadSettings(need)
	if need == steps.NeedRecord && f.Flags.Name != "" && f.Flags.Namespace != "" {
		return instance, nil // The flags say all that is needed, so faulty settings do not matter.
	}
	return instance, err
}

// OpenRecord locates the record and connects to it.
func (f *Factory) OpenRecord(need steps.Need) (*Instance, error) {
	instance, err := f.Locate(need)
	if err != nil {
		return nil, err
	}
	return instance, f.connect(instance)
}

// ReadRecord locates the record, connects to it, and reads it.
func (f *Factory) ReadRecord(ctx context.Context) (*Instance, store.Snapshot, error) {
	instance, err := f.OpenRecord(steps.NeedRecord)
	if err != nil {
		return instance, store.Snapshot{}, err
	}
	snapshot, err := store.Read(ctx, instance.Store)
	return instance, snapshot, err
}

// connect gives an instance the cluster and the store that the flags name. It sends nothing.
func (f *Factory) connect(instance *Instance) error {
	if f.Report != nil {
		instance.Store = support.Store{Report: f.Report, Name: instance.Settings.Name}
		return nil
	}
	if f.Flags.StateFile != "" {
		instance.Store = store.NewFileStore(f.Flags.StateFile, instance.Settings.Name)
		if f.Flags.Kubeconfig == "" && f.Flags.Context == "" {
			return nil
		}
	}
	kubeconfig, err := f.kubeconfig()
	if err != nil {
		return err
	}
	if err := instance.Connect(kubeconfig, f.Flags.Context); err != nil {
		return err
	}
	if configMaps, inCluster := instance.Store.(*store.ConfigMapStore); inCluster {
		f.opened.announcer = configMaps.Announce(f.Output.Progress)
	}
	return nil
}
