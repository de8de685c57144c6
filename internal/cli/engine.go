package cli

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci/github"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/upgrade"
)

func (a *app) actor() checkpoint.Actor {
	if actor, ok := tekton.Actor(a.getenv); ok {
		return actor
	}
	if a.job != nil {
		return a.job.Actor()
	}
	name := "uid " + strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname()
	return checkpoint.Actor{User: name + "@" + host}
}

// engine makes the engine for a site.
func (a *app) engine(s *site) *upgrade.Engine {
	e := upgrade.New(a.engineConfig(s))
	a.cleanups = append(a.cleanups, e.Close)
	return e
}

func (a *app) engineConfig(s *site) upgrade.Config {
	host := driver.Host{Environ: a.scriptEnviron(s), Stdin: a.Stdin, Stdout: a.scriptStream(), Stderr: a.Stderr, Console: &a.console}
	if a.job != nil {
		host.Stderr = a.scriptStream()
		host.Enclose = func(title string) func() { return github.Group(a.console.Writer(a.scriptStream()), title) }
	}
	config := upgrade.Config{
		Settings: s.settings, Tree: s.tree, Store: s.store, Logs: s.store, Cluster: s.cluster, ClusterName: s.clusterName, StateFile: a.flags.stateFile,
		Reading: &a.reading, Actor: a.actor(), Host: host, Progress: a.progress, TTL: a.flags.ttl, Wait: a.flags.wait, Grace: a.flags.grace,
	}
	if a.underTest != nil {
		a.underTest.Attach(&config)
	}
	return config
}

// scriptStream is where scripts' standard output goes. JSON results keep stdout to themselves.
func (a *app) scriptStream() *os.File {
	if a.flags.output == formatJSON {
		return a.Stderr
	}
	return a.Stdout
}

// scriptEnviron is the caller's environment, less what is step's own business.
func (a *app) scriptEnviron(s *site) []string {
	hidden := []string{tekton.VarResultPrefix, tekton.VarNeedContext}
	if a.asAction {
		hidden = append(hidden, "INPUT_") // One of them may be the kubeconfig's content.
	}
	if s.cluster == nil {
		hidden = append(hidden, "KUBERNETES_SERVICE_") // In a pod, clients would find the cluster by these.
	}
	environ := slices.Clone(a.Environ)
	if _, inTekton := tekton.Actor(a.getenv); inTekton || a.asAction {
		// The workspace belongs to another user than the container's, and git would refuse it. It is trusted, since its scripts are about to run.
		environ = append(environ, tekton.WithGitConfig(a.getenv, "safe.directory", "*")...)
	}
	return slices.DeleteFunc(environ, func(entry string) bool {
		return slices.ContainsFunc(hidden, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}
