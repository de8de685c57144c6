package trial

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// This file makes the copy of the checkout, and leads runs into it.

// copyCheckout also works out the variables and flags that lead into the copy. The folder tools ends the PATH.
func (sb *sandbox) copyCheckout(ctx context.Context, tools string) error {
	workdir, err := os.Getwd()
	if err != nil {
		return err
	}
	kubeconfig, err := sb.proxy.Kubeconfig(sb.Context)
	if err != nil {
		return err
	}
	s := sb.Settings
	paths := append([]string{sb.Tree.Dir, s.Test.Before, s.Test.Setup}, s.Watched()...)
	if s.Path != "" {
		paths = append(paths, filepath.Dir(s.Path))
	}
	if packed := s.Packed(); packed != nil {
		paths = append(paths, packed.Root)
	}
	var named []string
	s.MovePaths(func(path string) string {
		named = append(named, path)
		return path
	})
	for _, name := range s.Test.Env {
		value, _ := sb.Env(name)
		named = append(named, value)
	}
	for _, folder := range named {
		// Such a value names the folder of the configuration, in which prepare may write any file.
		inFolder := func(path string) bool { return strings.HasPrefix(path, filepath.Clean(folder)+"/") }
		if filepath.IsAbs(folder) && slices.ContainsFunc(s.Watched(), inFolder) {
			paths = append(paths, folder)
		}
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	if sb.copy, err = workcopy.Make(ctx, sb.dir, workdir, paths, kubeconfig); err != nil {
		return err
	}
	if len(sb.copy.Replaced) > 0 {
		sb.warnf("in the copy of the checkout, the test's own kubeconfig replaces %s", Some(sb.copy.Replaced))
	}
	if len(sb.copy.Unread) > 0 {
		sb.warnf("the copy of the checkout lacks what could not be read: %s", Some(sb.copy.Unread))
	}
	if _, set := s.Env[steps.VarKubeconfig]; set {
		sb.warnf("%s: env: KUBECONFIG is not set in a test, as it might lead to a real cluster", s.Path)
	}
	sb.moved = map[string]string{}
	s.MovePaths(func(path string) string {
		sb.moved[path] = sb.inCopy(path)
		return path
	})
	sb.setEnviron(tools)
	return errors.Join(os.WriteFile(sb.kubeconfig(), kubeconfig, 0o600), sb.setFlags())
}

func (sb *sandbox) kubeconfig() string { return filepath.Join(sb.dir, "kubeconfig") }

// packedCopy is nil unless the tree comes from a package.
func (sb *sandbox) packedCopy() *steps.Packed {
	if sb.Settings.Packed() == nil {
		return nil
	}
	packed := *sb.Settings.Packed()
	packed.Root = sb.inCopy(packed.Root)
	packed.Dir = sb.inCopy(packed.Dir)
	packed.Settings = sb.inCopy(packed.Settings)
	return &packed
}

// inCopy leaves a relative path as it is, since runs start in the copy.
func (sb *sandbox) inCopy(path string) string {
	if filepath.IsAbs(path) {
		return sb.copy.Path(path)
	}
	return path
}

func (sb *sandbox) setEnviron(tools string) {
	callers, _ := sb.Env("PATH")
	var folders []string
	for _, folder := range append(filepath.SplitList(callers), tools) {
		if folder != "" {
			folders = append(folders, sb.inCopy(folder))
		}
	}
	sb.searchPath = strings.Join(folders, string(filepath.ListSeparator))
	for _, name := range sb.Settings.Test.Env {
		value, set := sb.Env(name)
		if info, err := os.Stat(value); err != nil {
			sb.mask.LearnVariable(name, value)
		} else if info.IsDir() && filepath.IsAbs(value) && !sb.copy.Has(value) {
			sb.warnf("%s names a folder outside the copy of the checkout, so scripts can change it for real", name)
		}
		if set {
			sb.environ = append(sb.environ, name+"="+sb.inCopy(value))
		}
	}
	sb.environ = append(sb.environ,
		"PATH="+sb.searchPath,
		"HOME="+sb.copy.Home(),
		"TMPDIR="+sb.copy.Temp(),
		steps.VarTest+"=1",
		steps.VarKubeconfig+"="+sb.kubeconfig(),
	)
}

func (sb *sandbox) setFlags() error {
	sb.flags = []string{
		"--dir",
		sb.inCopy(sb.Tree.Dir),
		"--settings",
		sb.inCopy(sb.Settings.Path),
		"--name",
		string(sb.Settings.Name),
		"--namespace",
		sb.Namespace,
		"--cluster-name",
		sb.ClusterName,
		"--registry",
		string(sb.Registry),
	}
	for i, given := range sb.Settings.Given {
		path := filepath.Join(sb.dir, "values-"+strconv.Itoa(i+1)+".yaml")
		if err := os.WriteFile(path, given.Text, 0o600); err != nil {
			return err
		}
		sb.flags = append(sb.flags, "--values", path)
	}
	return nil
}
