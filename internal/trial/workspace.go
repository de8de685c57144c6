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

// This file makes the copy of the workspace, and leads runs into it.

// copyWorkspace also works out the variables and flags that lead into the copy. The folder tools ends the PATH.
func (g *rig) copyWorkspace(ctx context.Context, tools string) error {
	workdir, err := os.Getwd()
	if err != nil {
		return err
	}
	kubeconfig, err := g.proxy.Kubeconfig(g.Context)
	if err != nil {
		return err
	}
	s := g.Settings
	paths := append([]string{g.Tree.Dir, s.Test.Before, s.Test.Setup}, s.Watched()...)
	if s.Path != "" {
		paths = append(paths, filepath.Dir(s.Path))
	}
	var named []string
	s.MovePaths(func(path string) string { named = append(named, path); return path })
	for _, name := range s.Test.Env {
		value, _ := g.Env(name)
		named = append(named, value)
	}
	for _, folder := range named {
		// Such a value names the folder of the configuration, in which prepare may write any file.
		if filepath.IsAbs(folder) && slices.ContainsFunc(s.Watched(), func(path string) bool { return strings.HasPrefix(path, filepath.Clean(folder)+"/") }) {
			paths = append(paths, folder)
		}
	}
	if g.copy, err = workcopy.Make(ctx, g.dir, workdir, slices.DeleteFunc(paths, func(path string) bool { return path == "" }), kubeconfig); err != nil {
		return err
	}
	if len(g.copy.Replaced) > 0 {
		g.warnf("in the copy of the workspace, the test's own kubeconfig stands in for %s", Some(g.copy.Replaced))
	}
	if len(g.copy.Unread) > 0 {
		g.warnf("the copy of the workspace lacks what could not be read: %s", Some(g.copy.Unread))
	}
	if _, set := s.Env[steps.VarKubeconfig]; set {
		g.warnf("%s: env: KUBECONFIG is not set in a test, as it might lead to a real cluster", s.Path)
	}
	g.moved = map[string]string{}
	s.MovePaths(func(path string) string { g.moved[path] = g.inCopy(path); return path })
	g.setEnviron(tools)
	return errors.Join(os.WriteFile(g.kubeconfig(), kubeconfig, 0o600), g.setFlags())
}

func (g *rig) kubeconfig() string { return filepath.Join(g.dir, "kubeconfig") }

// inCopy leaves a relative path as it is, since runs start in the copy.
func (g *rig) inCopy(path string) string {
	if filepath.IsAbs(path) {
		return g.copy.Path(path)
	}
	return path
}

func (g *rig) setEnviron(tools string) {
	callers, _ := g.Env("PATH")
	var folders []string
	for _, folder := range append(filepath.SplitList(callers), tools) {
		if folder != "" {
			folders = append(folders, g.inCopy(folder))
		}
	}
	g.searchPath = strings.Join(folders, string(filepath.ListSeparator))
	for _, name := range g.Settings.Test.Env {
		value, set := g.Env(name)
		if info, err := os.Stat(value); err != nil {
			g.mask.LearnVariable(name, value)
		} else if info.IsDir() && filepath.IsAbs(value) && !g.copy.Has(value) {
			g.warnf("%s names a folder outside the copy of the workspace, so scripts can change it for real", name)
		}
		if set {
			g.environ = append(g.environ, name+"="+g.inCopy(value))
		}
	}
	g.environ = append(g.environ, "PATH="+g.searchPath, "HOME="+g.copy.Home(), "TMPDIR="+g.copy.Temp(), steps.VarTest+"=1", steps.VarKubeconfig+"="+g.kubeconfig())
}

func (g *rig) setFlags() error {
	g.flags = []string{"--dir", g.inCopy(g.Tree.Dir), "--settings", g.inCopy(g.Settings.Path), "--name", string(g.Settings.Name), "--namespace", g.Namespace, "--cluster-name", g.ClusterName}
	for i, given := range g.Settings.Given {
		path := filepath.Join(g.dir, "values-"+strconv.Itoa(i+1)+".yaml")
		if err := os.WriteFile(path, given.Text, 0o600); err != nil {
			return err
		}
		g.flags = append(g.flags, "--values", path)
	}
	return nil
}
