package flags

import (
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/steps"
)

// What holds if neither a flag nor the settings say otherwise.
const (
	DefaultDir       = "upgrades"
	DefaultName      = "default"
	DefaultNamespace = "kube-system"
	defaultGrace     = 4 * time.Second
)

const longestWait = 365 * 24 * time.Hour

// Format is how results or progress are written.
type Format string

// The formats.
const (
	FormatText       Format = "text"
	FormatJSON       Format = "json"
	FormatPrometheus Format = "prometheus"
)

// Global are the flags that every command takes.
type Global struct {
	Dir, Settings       string
	Name                steps.Component
	Namespace           string
	ClusterName         string
	Kubeconfig, Context string
	StateFile           string
	// Package and Key are read only by a command that uses them.
	Package, Key      string
	Digest            digest.Digest
	Registry          image.Registry
	PlainHTTP         bool
	Values            []string
	Wait, TTL, Grace  time.Duration
	Output, LogFormat Format
	// NoSettings is set by no flag, but where the settings at hand are not to be trusted.
	NoSettings bool
}

// Defaults are the flags before any is given.
func Defaults() Global {
	return Global{Dir: DefaultDir, TTL: checkpoint.DefaultTTL, Grace: defaultGrace, Output: FormatText, LogFormat: FormatText}
}

// AddTo adds the flags to a set.
func (g *Global) AddTo(set *pflag.FlagSet) {
	set.Var(Text("folder", &g.Dir), "dir", "the tree of releases")
	set.Var(Text("source", &g.Package), "package", "take the tree from a package: a file, or oci://HOST/PATH:TAG; needs --key or a digest")
	set.Var(Text("file", &g.Key), "key", "the public key that has to have signed the package: a file, env://NAME, or the key itself")
	set.Var(Parsed("digest", &g.Digest, pack.ParseDigest), "digest", "the digest that the package has to have")
	set.Var(Parsed("host", &g.Registry, image.ParseRegistry), "registry", `the registry to which images are moved, or "none" (default: as last time, else the settings')`)
	AddSwitch(set, &g.PlainHTTP, "plain-http", "allow registries without TLS")
	set.Var(Text("file", &g.Settings), "settings", "the settings, if not step.yaml in the tree")
	set.Var(Parsed("name", &g.Name, steps.ParseComponent), "name", `the component (default: the settings' name, else "default")`)
	set.VarP(Parsed("name", &g.Namespace, steps.ParseNamespace), "namespace", "n",
		"the namespace of the record (default: the settings' namespace, else kube-system)")
	set.Var(Text("name", &g.ClusterName), "cluster-name", "a name for this cluster; once recorded, every write must give the same")
	set.Var(Text("file", &g.Kubeconfig), "kubeconfig", "the kubeconfig, which may be a pipe (default: as kubectl)")
	set.Var(Text("name", &g.Context), "context", "the kubeconfig's context")
	set.Var(Text("file", &g.StateFile), "state-file", "keep the record in this file, to try a tree without a cluster")
	set.Var(Lines("file", &g.Values), "values", "values that override the tree's, from a file or a pipe; may be repeated")
	set.Var(duration(&g.Wait, 0, longestWait), "wait", "how long to wait for the lock, other components, an approval or the window; in verify, for objects to be ready")
	set.Var(duration(&g.TTL, checkpoint.MinTTL, checkpoint.MaxTTL), "lock-ttl", "how long the lock outlives a silent runner")
	set.Var(duration(&g.Grace, 0, time.Hour), "grace", "how long a script has to stop before it is killed")
	set.VarP(choice(&g.Output, FormatText, FormatJSON, FormatPrometheus), "output", "o", "the format of results; prometheus is for status")
	set.Var(choice(&g.LogFormat, FormatText, FormatJSON), "log-format", "the format of progress")
}
