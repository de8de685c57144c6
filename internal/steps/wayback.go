package steps

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/version"
)

// This file joins two releases into the one that a rollback runs.

// Borrowed is a step of an abandoned release under the id that it has in a rollback. It keeps that release's values.
// of is the step that it takes back, or that it is.
func (r *Release) Borrowed(s Step, id, of ID) Step {
	s.ID = id
	s.Of = of
	s.home = r
	return s.Unconditional()
}

// Unconditional is the step without the options that say whether an upgrade runs it.
func (s Step) Unconditional() Step {
	s.Options.From = version.Range{}
	s.Options.IfRan = ""
	s.condition = nil
	s.Options.Approve = ""
	return s
}

// WithSteps is the release with other steps. Nothing holds those for a window.
func (r *Release) WithSteps(list []Step) *Release {
	other := *r
	other.Steps = slices.SortedFunc(slices.Values(list), func(a, b Step) int { return a.ID.Compare(b.ID) })
	other.Window = nil
	return &other
}

// Downs is the release with only its down steps, so that those can be checked before they are needed.
func (r *Release) Downs() *Release {
	var downs []Step
	for _, s := range r.Steps {
		if s.Down != nil {
			downs = append(downs, r.Borrowed(*s.Down, s.ID, s.ID))
		}
	}
	return r.WithSteps(downs)
}

// Home is the release in whose folder a step was read. That is this one, unless the step is borrowed.
func (r *Release) Home(s Step) *Release { return cmp.Or(s.home, r) }

// Own lists the steps that are not borrowed.
func (r *Release) Own() []Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return s.Of != "" })
}

// Origin is the id that the step, or the migration that it takes back, has in its own release.
func (s Step) Origin() ID { return cmp.Or(s.Of, s.ID) }

// TreeDir is the folder of the tree that has the release.
func (r *Release) TreeDir() string { return filepath.Dir(r.Dir) }

// ManifestNamespace is that of the release's objects which name none.
func (r *Release) ManifestNamespace() string { return cmp.Or(r.settings.ManifestNamespace, "default") }

// OpenBeside opens another copy of the tree, with the settings that it has, for the same caller. Settings that lie outside the tree serve both,
// unless a package has brought them. packed is nil unless the copy comes from a package.
func (t *Tree) OpenBeside(dir string, packed *Packed, given []ValuesFile) (*Tree, error) {
	path, err := FindSettings(dir)
	if err != nil {
		return nil, err
	}
	travels := RealPath(filepath.Dir(t.Settings.Path)) == RealPath(t.Dir)
	if packed != nil {
		path = packed.Settings
		travels = travels || (t.Settings.Packed() != nil && t.Settings.Packed().Settings == t.Settings.Path)
	}
	settings := new(*t.Settings)
	settings.caller.Packed = packed
	if path != "" && dir != t.Dir && travels {
		settings, err = LoadSettings(path, NeedAll, settings.caller)
		if err != nil {
			return nil, err
		}
		settings.Name = t.Settings.Name
	}
	settings.Given = given
	return Open(dir, settings)
}

// Concerns reports whether a fault lies in one of the release's steps, or in a file that any of them may depend on.
func (r *Release) Concerns(fault *Problem) bool {
	inStep := func(s Step) bool { return strings.HasPrefix(fault.Path+"/", s.Path+"/") }
	inStage := slices.Contains(Stages(), Stage(strings.ToLower(filepath.Base(filepath.Dir(fault.Path)))))
	return !inStage || slices.ContainsFunc(r.Steps, inStep)
}
