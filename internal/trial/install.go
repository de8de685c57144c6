package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/version"
)

// This file brings the cluster to where an upgrade starts.

// command runs one of step's commands on the copy's tree.
func (sb *sandbox) command(ctx context.Context, m mode, at kill, c plan.Command) (*run, error) {
	return sb.launch(ctx, m, at, slices.Concat(c.Args(), sb.flags)...)
}

// must is for a run that is not to be killed, and has to succeed.
func (sb *sandbox) must(ctx context.Context, what string, m mode, c plan.Command) (*run, error) {
	r, err := sb.command(ctx, m, kill{}, c)
	if err == nil && r.failure != nil {
		err = sb.runError(ctx, what, r.failure)
	}
	return r, err
}

// install installs a version. If the tree has no folder for it, the version is only recorded.
func (sb *sandbox) install(ctx context.Context, v version.Version) (err error) {
	to := version.Target{Version: v}
	switch {
	case v.IsZero():
	case sb.Tree.Folder(v.Release()) == nil:
		sb.sayf("recording %s; the tree has no folder from which to install it", v)
		_, err = sb.must(ctx, "the baseline of "+v.String(), mode{AnyConfig: true}, plan.BaselineRequest{To: to})
	default:
		sb.sayf("installing %s", v)
		_, err = sb.must(ctx, "the installation of "+v.String(), mode{AnyConfig: true}, plan.Request{Verb: plan.Upgrade, To: to, Install: true})
	}
	return err
}

// provide runs the script or the manifest that a key of the settings names, if it does.
func (sb *sandbox) provide(ctx context.Context, key, path string, from version.Version) error {
	if path == "" {
		return nil
	}
	sb.sayf("running %s", path)
	var failure *Failure
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return &steps.Problem{Path: sb.Settings.Path, Text: fmt.Sprintf("%s: %v", key, err)}
	case info.IsDir() || steps.IsManifestName(path):
		failure, err = sb.apply(ctx, path)
	default:
		failure, err = sb.launchScript(ctx, path, steps.VarFromVersion+"="+from.String(), steps.VarToVersion+"="+sb.To.Version.String())
	}
	if err == nil && failure != nil {
		failure.Path = path
		failure.Step = ""
		err = sb.runError(ctx, key, failure)
	}
	return err
}

// apply applies a manifest as the only step of another component, whose record is a file.
func (sb *sandbox) apply(ctx context.Context, path string) (*Failure, error) {
	tree, err := os.MkdirTemp(sb.dir, "setup-")
	if err != nil {
		return nil, err
	}
	stage := filepath.Join(tree, "v0.1", string(steps.Apply))
	settings := fmt.Sprintf("manifestNamespace: %q\n", cmp.Or(sb.Settings.ManifestNamespace, "default"))
	if err := errors.Join(
		os.MkdirAll(stage, 0o700), os.WriteFile(filepath.Join(tree, "step.yaml"), []byte(settings), 0o600),
		os.Symlink(sb.copy.Path(path), filepath.Join(stage, "0-"+filepath.Base(path))),
	); err != nil {
		return nil, err
	}
	r, err := sb.launch(ctx, mode{}, kill{}, "upgrade", "--to", "v0.1", "--install", "--force-conflicts",
		"--dir", tree, "--name", server.Manager, "--state-file", filepath.Join(tree, "state.json"), "--kubeconfig", sb.kubeconfig())
	if err != nil {
		return nil, err
	}
	return r.failure, nil
}

// compareWithInstallation warns of what an upgraded cluster has otherwise than a new one.
// Where they differ, it installs a second time, to learn what varies by itself.
func (t *tester) compareWithInstallation(ctx context.Context, from version.Version, upgraded *compare.State) error {
	var fresh *compare.Baseline
	var differences []string
	for range 2 {
		t.sayf("installing %s, to compare the upgraded cluster with", t.To)
		if err := t.restore(ctx, t.empty); err != nil {
			return err
		}
		r, err := t.command(ctx, mode{AnyConfig: true}, kill{}, plan.Request{Verb: plan.Upgrade, To: t.To, Install: true})
		if err != nil {
			return err
		} else if r.failure != nil {
			t.warnf("the upgrade from %s was not compared with a fresh installation of %s, as that failed: %s", from, t.To, r.failure.Message)
			return nil
		}
		end, err := t.now(ctx, nil)
		if err != nil {
			return err
		}
		if fresh == nil {
			fresh = compare.NewBaseline(t.objectsAt(end), time.Now())
		} else {
			fresh.Learn(t.objectsAt(end))
		}
		differences = nil
		for _, d := range fresh.Differences(upgraded) {
			differences = append(differences, d.String())
		}
		if differences == nil {
			return nil
		}
	}
	t.warnf("compared with a fresh installation of %s, after the upgrade from %s: %s", t.To, from, Some(differences))
	return nil
}
