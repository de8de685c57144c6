package cli

import (
	"io"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/actions"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/script"
	"github.com/step-upgrade/step/internal/tekton"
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

// reader is a runner for commands that take no lock.
func (a *app) reader(s *site) *upgrade.Runner {
	runner := &upgrade.Runner{
		Locker: &checkpoint.Locker{
			Store: s.store, TTL: a.flags.ttl, Log: a.log,
			Gone: func(p checkpoint.Presence) bool { return script.Gone(p.Machine, p.File) },
		},
		Tree: s.tree, Log: a.log, ClusterName: s.clusterName, Wait: a.flags.wait, Grace: a.flags.grace,
	}
	if s.cluster != nil {
		runner.Kubernetes = s.cluster.Version
	}
	return runner
}

// writer is a runner that can take the lock and run steps.
func (a *app) writer(s *site) *upgrade.Runner {
	runner, _ := a.writerAndMachine(s)
	return runner
}

func (a *app) writerAndMachine(s *site) (*upgrade.Runner, *upgrade.Machine) {
	runner := a.reader(s)
	runner.Locker.Self = a.actor()
	// Without a presence, a rerun after a crash waits out the TTL, which is slower but as safe.
	presence, _ := script.NewPresence()
	machine := a.machine(s)
	machine.Offline, machine.Scripts.Supervisor.Presence, runner.Executor = false, presence, machine
	if presence != nil {
		runner.Locker.Presence = checkpoint.Presence{Machine: presence.Machine, File: presence.Path()}
		a.cleanups = append(a.cleanups, func() {
			if r := a.summary.Record; r == nil || r.Lock == nil || r.Lock.Presence != runner.Locker.Presence {
				presence.Remove()
			}
		})
	}
	return runner, machine
}

// scriptStream is where scripts' standard output goes. JSON results keep stdout to themselves.
func (a *app) scriptStream() *os.File {
	if a.flags.output == formatJSON {
		return a.Stderr
	}
	return a.Stdout
}

// machine checks and previews steps. [app.writer] readies it to run them.
func (a *app) machine(s *site) *upgrade.Machine {
	scripts := &upgrade.Scripts{
		Settings:        s.settings,
		Environ:         a.scriptEnviron(s),
		Supervisor:      script.Options{Stdin: a.Stdin, Stdout: a.scriptStream(), Stderr: a.Stderr},
		Grace:           a.flags.grace,
		Log:             a.log,
		WriteKubeconfig: cluster.WriteNoCluster,
	}
	if s.store != nil {
		scripts.KeepLog = s.store.KeepLog
	}
	if s.cluster != nil {
		scripts.WriteKubeconfig = s.cluster.WriteKubeconfig
	}
	machine := &upgrade.Machine{
		Scripts: scripts, Manifests: manifest.NewLibrary(s.settings), Cluster: s.cluster, Offline: true, Force: a.flags.forceConflicts, Log: a.log,
	}
	if a.job != nil {
		scripts.Supervisor.Stderr = a.scriptStream()
		machine.Enclose = func(title string) func() { return actions.Group(a.scriptStream(), title) }
	}
	a.cleanups = append(a.cleanups, scripts.Close)
	return machine
}

// scriptEnviron is the caller's environment, less what is step's own business.
func (a *app) scriptEnviron(s *site) []string {
	hidden := []string{tekton.VarResultPrefix}
	if a.asAction {
		hidden = append(hidden, "INPUT_") // One of them may be the kubeconfig's content.
	}
	if s.cluster == nil {
		hidden = append(hidden, "KUBERNETES_SERVICE_") // In a pod, clients would find the cluster by these.
	}
	return slices.DeleteFunc(slices.Clone(a.Environ), func(entry string) bool {
		return slices.ContainsFunc(hidden, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// stream is a file as step's own text is written to it.
func (a *app) stream(f *os.File, as format) io.Writer {
	if a.job == nil {
		return f
	}
	return actions.Inert(f, as == formatJSON)
}
