package plan

import (
	"fmt"
	"path"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Sync returns the applied release, and those of its manifest steps that are applied again.
func Sync(tree *steps.Tree, r *checkpoint.Record, to version.Target) (*steps.Release, []steps.Step, error) {
	if err := Check(r, to); err != nil {
		return nil, nil, err
	}
	release := tree.Release(r.Applied.Version.Release())
	if release == nil {
		return nil, nil, Usagef("%s has no folder for %s, the applied release", tree.Dir, r.Applied.Version.Release())
	}
	isManifest := func(id steps.ID) bool {
		s, present := release.Step(id)
		// The record does not say what a vanished step was; a folder's name has no extension.
		return id.Stage() == steps.Apply && (s.Kind == steps.Manifest || (!present && (steps.IsManifestName(id.Name()) || path.Ext(id.Name()) == "")))
	}
	if changes := changesSince(r.Applied, release, isManifest); len(changes) > 0 {
		refusal := &Refusal{
			Cause:    Drift,
			Headline: fmt.Sprintf("these are not the manifests that %s applied", r.Applied),
			Ways: []Way{way("Check out the applied version's tree, or ship the change as a new revision",
				toward(Upgrade, version.Target{Version: r.Applied.Version, Revision: "tree-" + string(release.Digest())}))},
		}
		for _, c := range changes {
			refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: string(c.id)})
		}
		return nil, nil, refusal
	}
	var list []steps.Step
	for _, known := range r.Applied.Steps {
		if s, present := release.Step(known.ID); present && isManifest(known.ID) && !known.Skipped && !s.Options.Once {
			list = append(list, s)
		}
	}
	return release, list, nil
}
