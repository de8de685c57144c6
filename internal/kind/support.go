package kind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
)

// This file asks the cluster about a component's objects, for a report.

const (
	// maxUnready is how many objects a report describes.
	maxUnready = 50
	// assumedAge stands for the time since the objects were applied.
	assumedAge = time.Hour
)

// diagnosis collects the findings of a report. What cannot be read becomes a gap, as a report is needed most when something is broken.
type diagnosis struct {
	*Set
	support.Findings
	// expected has the objects to look at, and whether each has to exist.
	expected map[kube.ID]bool
	order    []kube.ID
}

// Diagnose adds the inventory and the findings to a report. The attempts have the releases whose values the mask has to know.
// whyUnmasked is set if they lack some.
func (s *Set) Diagnose(ctx context.Context, report *support.Report, record *checkpoint.Record, releases []driver.Attempt, whyUnmasked error) error {
	if s.env.Session == nil {
		return s.unconnected
	}
	for _, a := range releases {
		s.learnAll(ctx, a)
		for leaf := range a.Scope().Values.Leaves(nil) {
			s.env.Mask.LearnVariable(leaf.Path, leaf.Text) // A script may have handed on one that no step names.
		}
	}
	d := &diagnosis{Set: s, Findings: report.Findings, expected: map[kube.ID]bool{}}
	pages, err := s.inventoryStore().Load(ctx)
	d.AddGap("the inventory", err)
	contents, err := inventory.ContentsOf(pages)
	d.AddGap("the inventory", err)
	report.Inventory = pages

	d.addUpgrade(ctx, record.Upgrade, releases)
	d.expect(contents.Objects, true)
	d.expect(contents.Planned, false)
	d.addHelmReleases(ctx, record.Upgrade, contents.Releases)
	d.describeUnready(ctx)

	whyUnmasked = cmp.Or(whyUnmasked, s.learnt.unread, d.learnNamespaces(ctx))
	if whyUnmasked != nil && d.Unready != nil {
		d.AddGap("the messages of conditions and Events, which may quote a value", whyUnmasked)
	}
	d.Mask(s.masked, whyUnmasked == nil)
	report.Findings = d.Findings
	return context.Cause(ctx)
}

func (d *diagnosis) expect(ids []kube.ID, mustExist bool) {
	for _, id := range ids {
		if _, known := d.expected[id]; !known {
			d.order = append(d.order, id)
		}
		d.expected[id] = d.expected[id] || mustExist
	}
}

// addUpgrade adds what no inventory has: the Jobs of an open upgrade, and the objects of the step at which it stopped.
func (d *diagnosis) addUpgrade(ctx context.Context, u *checkpoint.Upgrade, releases []driver.Attempt) {
	if u == nil {
		return
	}
	jobs, err := d.leftJobs(ctx, u, u.Jobs, false)
	d.AddGap("the upgrade's Jobs", err)
	for _, left := range jobs {
		d.expect([]kube.ID{{Kind: left.Key.Resource.GroupKind(), Namespace: left.Key.Namespace, Name: left.Key.Name}}, false)
	}
	next := u.Next()
	if len(releases) == 0 || next == nil {
		return
	}
	if step, _ := releases[0].Release.Step(next.ID); step.Kind == steps.Manifest {
		objects, _ := d.manifests.Read(releases[0].Release, step, u.Facts()) // The record has the step's fault.
		for _, o := range objects {
			if o.NameKnown() {
				d.expect([]kube.ID{o.ID()}, false)
			}
		}
	}
}

func (d *diagnosis) addHelmReleases(ctx context.Context, u *checkpoint.Upgrade, names []types.NamespacedName) {
	for _, name := range slices.Concat(u.HelmReleases(), u.Forward().HelmReleases()) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		states, ids, err := d.charts.Revisions(ctx, name)
		d.AddGap("the Helm release "+name.String(), err)
		d.Helm = append(d.Helm, states...)
		d.expect(ids, false)
	}
}

func (d *diagnosis) describeUnready(ctx context.Context) {
	session := d.env.Session
	kinds, err := session.Kinds(ctx)
	if err != nil {
		d.AddGap("the objects", err)
		return
	}
	var keys []kube.Key
	var mustExist []bool
	for _, id := range d.order {
		r, err := kinds.Of(id.Kind)
		if err == nil {
			keys = append(keys, r.Key(id.Namespace, id.Name))
			mustExist = append(mustExist, d.expected[id] && !job.RunsOnce(id.Kind))
		} else if d.expected[id] {
			d.AddGap("objects of the kind "+id.Kind.String(), err)
		}
	}
	for i, fetched := range session.GetAll(ctx, keys) {
		d.env.Mask.Learn(fetched.Live)
		switch key := keys[i]; {
		case len(d.Unready) >= maxUnready:
			d.AddGap("further objects", fmt.Errorf("the limit is %d", maxUnready))
		case fetched.Err != nil:
			d.AddGap(key.Ref().String(), fetched.Err)
		case fetched.Live != nil:
			d.describe(ctx, key, fetched.Live)
		case mustExist[i]:
			d.Unready = append(d.Unready, support.Object{Kind: key.Resource.Kind, Namespace: key.Namespace, Name: key.Name, State: support.Missing})
		}
	}
}

func (d *diagnosis) describe(ctx context.Context, key kube.Key, live *unstructured.Unstructured) {
	verdict := readiness.Judge(readiness.Subject{Want: live, Applied: live, Live: live, Waited: assumedAge, BuiltIn: kube.BuiltInGroup(key.Resource.Group)})
	state := support.NotReady
	switch verdict.State {
	case readiness.Ready:
		return
	case readiness.Failed:
		state = support.Failed
	case readiness.Waiting:
	}
	found, err := support.Describe(ctx, d.env.Session.Client, live, state)
	d.AddGap("the Events or pods of "+key.Ref().String(), err)
	d.Unready = append(d.Unready, found...)
}

// learnNamespaces shows the mask the Secrets and ConfigMaps beside what is not ready, whoever has made them.
func (d *diagnosis) learnNamespaces(ctx context.Context) error {
	seen := map[string]bool{"": true}
	for _, o := range d.Unready {
		if seen[o.Namespace] {
			continue
		}
		seen[o.Namespace] = true
		secrets, err := d.env.Session.List(ctx, kube.Secrets(), o.Namespace, "owner!=helm")
		if err != nil {
			return err
		}
		for i := range secrets {
			d.env.Mask.Learn(&secrets[i])
		}
		configMaps, err := d.env.Session.List(ctx, kube.ConfigMaps(), o.Namespace, "!"+store.RecordLabel+",!"+kube.InventoryLabel)
		if err != nil {
			return err
		}
		for _, configMap := range configMaps {
			data, _, _ := unstructured.NestedStringMap(configMap.Object, "data") // It has no other shape.
			for key, value := range data {
				d.env.Mask.LearnVariable(key, value)
			}
		}
	}
	return nil
}
