package factory

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

// This file opens a fleet: its waves, its clusters, and the way to give each a command.

// ReadFleet reads the given file, else fleet.yaml in the tree. With a package that has none, it is where the tree would lie.
func (f *Factory) ReadFleet(path string) (*steps.Fleet, error) {
	for _, dir := range []string{f.Flags.Dir, f.TreeDir()} {
		found, err := steps.FindFleet(dir)
		if err != nil {
			return nil, err
		}
		path = cmp.Or(path, found)
	}
	if path == "" {
		return nil, plan.Usagef("%s has no fleet.yaml; write one, or name it with --fleet-file", f.Flags.Dir)
	}
	return steps.ReadFleet(path)
}

// Member is one cluster of a fleet.
type Member struct {
	// Factory has its context among its flags.
	*Factory
	Instance *Instance
	// Unconnected is why the kubeconfig gives no way to it.
	Unconnected error
}

// OpenFleet finds each context's record. It sends nothing.
func (f *Factory) OpenFleet(contexts []string) (map[string]Member, error) {
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return nil, err
	}
	members := map[string]Member{}
	for _, name := range contexts {
		m := Member{Factory: f.InContext(name)}
		m.Instance, err = m.Locate(steps.NeedRecord)
		if err != nil {
			return nil, err
		}
		m.Unconnected = m.Instance.Connect(kubeconfig, name)
		members[name] = m
	}
	return members, nil
}

// Look reads a member's record.
func (m Member) Look(ctx context.Context) fleet.Sight {
	if m.Unconnected != nil {
		return fleet.Sight{Error: m.Unconnected.Error()}
	}
	snapshot, err := store.Read(ctx, m.Instance.Store)
	if err != nil {
		return fleet.Sight{Error: err.Error()}
	}
	engine := upgrade.New(m.EngineConfig(m.Instance))
	defer engine.Close()
	situation, _ := engine.Situation(ctx, snapshot) // If its peers cannot be read, its upgrade says so.
	return fleet.Sight{Situation: situation, Now: cmp.Or(m.Instance.Cluster.Now(), time.Now())}
}

// Launcher passes this command's flags on to those of the members. Files that can be read only once are read here.
func (f *Factory) Launcher(members map[string]Member, request plan.Request, logs *runner.Logs) (*runner.Launcher, error) {
	given, err := f.givenValues()
	if err != nil {
		return nil, err
	}
	l := &runner.Launcher{Request: request, Environ: withAbsoluteKubeconfigs(f.CI.ScriptEnvironment()), Logs: logs}
	l.Flags = func(c *runner.Command) error {
		f.addSharedFlags(c)
		for _, file := range given {
			if canBeReadAgain(file.Path) {
				c.AddFile("--values", file.Path)
			} else {
				c.AddPipe("--values", file.Text)
			}
		}
		if f.Flags.Kubeconfig == "" || canBeReadAgain(f.Flags.Kubeconfig) {
			c.AddFile("--kubeconfig", f.Flags.Kubeconfig)
			return nil
		}
		own, err := members[c.Context].Instance.Cluster.Kubeconfig()
		c.AddPipe("--kubeconfig", own)
		return err
	}
	return l, nil
}

func (f *Factory) addSharedFlags(c *runner.Command) {
	c.AddPath("--dir", f.Flags.Dir)
	c.AddPath("--settings", f.Flags.Settings)
	if f.Packed != nil {
		c.Add("--package", checkpoint.PackageSource(f.Packed).Pinned())
	}
	c.Add("--registry", string(f.Flags.Registry))
	c.Add("--plain-http", strconv.FormatBool(f.Flags.PlainHTTP))
	c.Add("--name", string(f.Flags.Name))
	c.Add("--namespace", f.Flags.Namespace)
	c.Add("--lock-ttl", f.Flags.TTL.String())
	c.Add("--grace", f.Flags.Grace.String())
	c.Add("--log-format", string(f.Flags.LogFormat))
}

func kubeconfigsIn(env ci.Environment) (paths []string) {
	for _, path := range filepath.SplitList(env.Get("KUBECONFIG")) {
		if path != "" {
			paths = append(paths, steps.RealPath(path))
		}
	}
	return paths
}

// withAbsoluteKubeconfigs is for a command that runs in a copy of the workspace, which lacks them.
func withAbsoluteKubeconfigs(env ci.Environment) ci.Environment {
	if paths := kubeconfigsIn(env); paths != nil {
		return env.With("KUBECONFIG=" + strings.Join(paths, string(filepath.ListSeparator)))
	}
	return env
}

// FleetWorkspace is nil unless prepare has steps on the way to a target. It reports the faults of the tree as a whole.
func (m Member) FleetWorkspace(request plan.Request) (*runner.Workspace, error) {
	tree, err := steps.Open(m.TreeDir(), m.Instance.Settings)
	if err != nil {
		return nil, err
	}
	goal := request.To.Version.Release()
	prepares := slices.ContainsFunc(tree.Folders, func(folder *steps.Folder) bool {
		onTheWay := folder.Version == goal || (request.Through && folder.Version.Compare(goal) < 0)
		return onTheWay && tree.Prepares(folder)
	})
	if !prepares {
		return nil, nil
	}
	state, err := stateHome(m.Env)
	if err != nil {
		return nil, plan.Usagef("prepare needs a copy of the checkout for each cluster; set HOME or XDG_STATE_HOME to say where")
	}
	w := &runner.Workspace{Saved: filepath.Join(state, "step", "fleet"), Others: []string{m.Flags.Dir}, LeftOut: kubeconfigsIn(m.Env)}
	if m.Flags.Settings != "" {
		w.Others = append(w.Others, m.Flags.Settings)
	}
	if m.Flags.Kubeconfig != "" {
		w.LeftOut = append(w.LeftOut, m.Flags.Kubeconfig)
	}
	if m.Package != nil && m.Package.At.Path != "" {
		w.LeftOut = append(w.LeftOut, m.Package.At.Path)
	}
	return w, nil
}

// stateHome is the folder in which a user's programs keep their state.
func stateHome(env ci.Environment) (string, error) {
	if dir := env.Get("XDG_STATE_HOME"); dir != "" {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".local", "state"), nil
}
