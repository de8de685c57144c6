package steps

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file decides what STEP_CLUSTER and STEP_CONTEXT stand for.

// Caller is what the command line and the environment bring to the settings. The zero value brings nothing.
type Caller struct {
	Env Lookup
	// Overridden has the keys of the settings that flags replace.
	Overridden map[string]bool
	// ClusterName is the flag of that name.
	ClusterName string
	// Context gives the name of the kubeconfig's context, or "". It is called only if the settings need it.
	Context func() string
	// Packed is set for a tree that comes from a package.
	Packed *Packed
	// AnyCluster leaves out the files of values that a cluster's name would choose, as in a package for no certain cluster.
	AnyCluster bool
	// EveryStep keeps on those steps that "if" would turn off, as a site may turn them on. One that lacks its values is still off.
	EveryStep bool
}

func (c Caller) variable(name string) (string, bool) {
	if c.Env == nil {
		return "", false
	}
	return c.Env(name)
}

func (c Caller) context() string {
	if c.Context == nil {
		return ""
	}
	return c.Context()
}

// nameCluster looks ahead at the two keys on which the others may depend.
func (s *Settings) nameCluster(root *yaml.Node) {
	s.cluster = Template(entryOf(root, "clusterName").Value)
	if entryOf(root, "values").Kind != 0 {
		s.values = []valuesPath{}
	}
}

// Cluster is STEP_CLUSTER: the cluster's name, else the context's, else "". In a tree without "values", a variable of that
// name that the caller has set comes first, as it is then the tree's own. With them, it must never pick another cluster's file.
func (s *Settings) Cluster() string {
	own, _ := s.caller.variable(VarCluster)
	if own != "" && !s.ReplacesInManifests() {
		return own
	}
	named, _ := s.expandClusterName(string(s.cluster)) // Reading the key reports its fault.
	if name := cmp.Or(s.caller.ClusterName, named); name != "" {
		return name
	}
	return cmp.Or(s.caller.context(), own)
}

// Cluster is the one that the release has been read for, or "".
func (r *Release) Cluster() string { return r.settings.Cluster() }

func (s *Settings) expandClusterName(written string) (string, error) {
	name, err := Template(written).Expand(s.lookupWith(func() string {
		if own, _ := s.caller.variable(VarCluster); own != "" {
			return own
		}
		return s.caller.context()
	}))
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(name), nil
}

func (s *Settings) lookup(name string) (string, bool) { return s.lookupWith(s.Cluster)(name) }

// lookupWith finds the caller's variables, and has cluster give STEP_CLUSTER.
func (s *Settings) lookupWith(cluster func() string) Lookup {
	return func(name string) (string, bool) {
		if name == VarCluster {
			if value := cluster(); value != "" {
				return value, true
			}
		}
		if name == VarContext && s.caller.context() != "" {
			return s.caller.context(), true
		}
		return s.caller.variable(name)
	}
}

// Context is what ${STEP_CONTEXT} stands for: the context in use, however it was chosen.
func (s *Settings) Context() (string, bool) { return s.lookup(VarContext) }

// LeaveOutClusterValues sets [Caller.AnyCluster], before any release is read.
func (s *Settings) LeaveOutClusterValues() { s.caller.AnyCluster = true }
