package plan

import (
	"fmt"
	"path"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// DecideSync plans a sync. The input's release is the applied one.
func DecideSync(in Input, request SyncRequest) (*Plan, error) {
	r := in.Record
	release := in.Release
	if err := CheckApplied(r, request.To); err != nil {
		return nil, err
	}
	if release == nil {
		return nil, Usagef("%s has no folder for %s, the applied release", in.Tree.Dir, r.Applied.Version.Release())
	}
	if changes := changesSince(r.Applied, release, isSynced); len(changes) > 0 {
		refusal := &Refusal{
			Cause:    Drift,
			Headline: fmt.Sprintf("these are not the manifests that %s applied", r.Applied),
			Offers: []Offer{Advise("Check out the applied version's tree, or ship the change as a new revision",
				Request{Verb: Upgrade, To: version.Target{Version: r.Applied.Version, Revision: "tree-" + string(release.Digest())}})},
		}
		for _, c := range changes {
			text := string(c.id)
			step, _ := release.Step(c.id)
			if c.kind == edited && step.UsesValues() {
				text += ", or a value that it uses"
			}
			refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: text})
		}
		return nil, refusal
	}
	p := &Plan{Request: Request{To: r.Applied.Target}, Mode: Sync, Release: release}
	for _, applied := range r.Applied.Steps {
		if s, present := release.Step(applied.ID); present && isSynced(s.ID, s.Kind) && !applied.Skipped && !s.Options.Once && s.UndoneBy == "" {
			p.Items = append(p.Items, Item{Step: s, Fate: Run})
		}
	}
	list := operationList{Plan: p, total: len(p.Items)}
	for _, item := range p.Items {
		list.add(SyncStep(list.numbered(item.Step)))
	}
	if len(p.Items) > 0 {
		list.add(CleanUp{p.Steps(Run)})
	}
	return p, nil
}

func isSynced(id steps.ID, kind steps.Kind) bool {
	// A record need not have the kind of a step that has left the tree. A folder's name has no extension.
	if kind == "" && (steps.IsManifestName(id.Name()) || path.Ext(id.Name()) == "") {
		kind = steps.Manifest
	}
	return id.Stage() == steps.Apply && kind.Traits().Declarative
}
