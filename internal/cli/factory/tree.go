package factory

import (
	"os"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// HasTree reports whether there is a package, or the folder of --dir exists.
func (f *Factory) HasTree() bool {
	_, err := os.Stat(f.TreeDir())
	return err == nil
}

// ReadTree reads the settings and lists the releases, and reports the faults of both together. On error, it also returns what could be read.
func (f *Factory) ReadTree() (*Instance, error) {
	var problems steps.Problems
	instance, err := f.ReadSettings(steps.NeedAll)
	problems.Add(err)
	instance.Tree, err = steps.Open(f.TreeDir(), instance.Settings)
	problems.Add(err)
	return instance, problems.Err()
}

// OpenTree is for commands that need the tree and the record. If they name a version, the faults of its
// release are reported with the others, before the cluster is asked.
func (f *Factory) OpenTree(named version.Version) (*Instance, error) {
	defer f.Reading.Begin()()
	var problems steps.Problems
	instance, err := f.ReadTree()
	problems.Add(err)
	if !named.IsZero() {
		release, err := instance.Tree.Read(named.Release())
		problems.Add(err)
		if release != nil && problems.Err() != nil {
			problems.Add(f.Engine(instance).CheckRelease(release))
		}
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return instance, f.connect(instance)
}

// AddWhatIsReadable gives a repair the tree, if there is one, however faulty. It returns the settings' faults.
func (f *Factory) AddWhatIsReadable(instance *Instance) error {
	full, faults := f.ReadSettings(steps.NeedAll)
	instance.Settings = full.Settings
	instance.Tree, _ = steps.Open(f.TreeDir(), instance.Settings) // A faulty tree must not stand in the way of a repair.
	return faults
}

// TreeDir is the folder that has the tree.
func (f *Factory) TreeDir() string {
	if f.Packed != nil {
		return f.Packed.Dir
	}
	return f.Flags.Dir
}
