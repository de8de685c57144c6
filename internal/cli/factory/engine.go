package factory

import (
	"slices"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/upgrade"
)

// Engine makes an engine that stays open until the command's result is written.
func (f *Factory) Engine(instance *Instance) *upgrade.Engine {
	engine := upgrade.New(f.EngineConfig(instance))
	f.opened.engines = append(f.opened.engines, engine)
	return engine
}

// EngineConfig is for a caller that closes its engine itself. Unlike [Factory.Engine], it may be called from many goroutines.
func (f *Factory) EngineConfig(instance *Instance) upgrade.Config {
	config := upgrade.Config{
		Settings:    instance.Settings,
		Tree:        instance.Tree,
		Store:       instance.Store,
		Logs:        instance.Store,
		Cluster:     instance.Cluster,
		ClusterName: instance.ClusterName,
		Assumed:     instance.Assumed,
		Registry:    f.Flags.Registry,
		Registries:  f.Registries(),
		OpenPackage: f.openPrevious,
		Keep:        f.Keep,
		StateFile:   f.Flags.StateFile,
		Reading:     f.Reading,
		Version:     f.Version,
		Actor:       f.CI.Actor(),
		Host:        f.scriptHost(instance),
		Progress:    f.Output.Progress,
		TTL:         f.Flags.TTL,
		Wait:        f.Flags.Wait,
		Grace:       f.Flags.Grace,
	}
	if f.Report != nil {
		config.Registries = nil // The site's is out of reach.
	}
	if f.UnderTest != nil {
		f.UnderTest.Attach(&config)
	}
	return config
}

func (f *Factory) scriptHost(instance *Instance) driver.Host {
	env := f.CI.ScriptEnvironment()
	if instance.Cluster == nil {
		env = env.Without("KUBERNETES_SERVICE_") // In a pod, clients would find the cluster by these.
	}
	stream := f.Output.ScriptStream(f.Flags.Output)
	host := driver.Host{
		Environ: slices.Clone(env),
		Stdin:   f.Output.Stdin,
		Stdout:  stream,
		Stderr:  f.Output.Stderr,
		Console: &f.Output.Console,
		Enclose: f.CI.Groups(f.Output.Console.Writer(stream)),
	}
	if host.Enclose != nil {
		host.Stderr = stream
	}
	return host
}
