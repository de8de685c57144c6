// Package factory gives commands what they all need: the environment, the output, and the way to a tree, a record and an engine.
package factory

import (
	"sync"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
	"github.com/step-upgrade/step/internal/trial"
	"github.com/step-upgrade/step/internal/upgrade"
)

// Factory serves one start of the program. Make it with [New].
type Factory struct {
	// Program is the name that the binary goes by, which need not be "step".
	Program string
	Version string
	Env     ci.Environment
	CI      ci.System
	Flags   flags.Global
	Output  *Output
	Reading *process.Reading
	// UnderTest is set in a process that step test has started.
	UnderTest *trial.Runner
	// InFleet is set in one that a fleet's runner has started.
	InFleet bool

	// Package is that of --package, once it is open, and Packed its files. Both are nil without one.
	Package *pack.Package
	Packed  *steps.Packed
	// Report is that of --report, or nil.
	Report *support.Report
	// AnyCluster, EveryStep and Keep are set while a package is made.
	AnyCluster bool
	EveryStep  bool
	Keep       driver.Keeper

	// These read once, as their files may be pipes.
	kubeconfig  func() (*cluster.Kubeconfig, error)
	givenValues func() ([]steps.ValuesFile, error)
	keys        func() (*cosign.PublicKeys, error)
	registries  func() *oci.Client
	opened      *opened
}

// opened is what has to be closed at the end.
type opened struct {
	announcer *store.Announcer // nil unless the record is in a cluster
	engines   []*upgrade.Engine
	packages  []*pack.Package
}

// New makes a factory whose flags have their defaults.
func New(env ci.Environment, system ci.System, streams Streams) *Factory {
	f := &Factory{
		Program: "step",
		Env:     env,
		CI:      system,
		Flags:   flags.Defaults(),
		Output:  &Output{Streams: streams, env: env, system: system},
		Reading: &process.Reading{},
		opened:  &opened{},
	}
	f.kubeconfig = sync.OnceValues(func() (*cluster.Kubeconfig, error) {
		kubeconfig, err := cluster.Load(f.Flags.Kubeconfig, f.Output.Progress)
		return kubeconfig, unreachable(err)
	})
	f.givenValues = sync.OnceValues(func() ([]steps.ValuesFile, error) { return readGivenValues(f.Flags.Values) })
	f.keys = sync.OnceValues(f.readKeys)
	f.registries = sync.OnceValue(func() *oci.Client { return oci.NewClient(f.Flags.PlainHTTP, f.Output.Progress) })
	return f
}

// Copy is a factory whose flags and environment can be changed, as for another context or component.
// It shares all else, also what was read for --kubeconfig and --values.
func (f *Factory) Copy() *Factory {
	other := *f
	return &other
}

// InContext is a copy for another context of the kubeconfig. The settings may depend on the context, so read them with the copy.
func (f *Factory) InContext(name string) *Factory {
	other := f.Copy()
	other.Flags.Context = name
	return other
}

// Kubeconfig is the one that the flags name.
func (f *Factory) Kubeconfig() (*cluster.Kubeconfig, error) { return f.kubeconfig() }

// FlushEvents gives the Kubernetes Events that are still on their way some time to arrive.
func (f *Factory) FlushEvents(timeout time.Duration) {
	if f.opened.announcer != nil {
		f.opened.announcer.Close(timeout)
	}
}

// Close closes the engines that [Factory.Engine] has made, and removes what has been unpacked.
func (f *Factory) Close() {
	for _, engine := range f.opened.engines {
		engine.Close()
	}
	for _, p := range f.opened.packages {
		p.Close()
	}
}
