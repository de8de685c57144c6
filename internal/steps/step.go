// Package steps reads an upgrade tree: its settings, releases, steps, options and digests.
// It reports every problem that it finds, not just the first.
package steps

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/version"
)

// Limits on a tree.
const (
	MaxSteps        = 1000
	MaxManifestSize = 64 << 20
	MaxSettingsSize = 1 << 20
)

// Stage is one of the three parts of an upgrade.
type Stage string

// The stages.
const (
	Prepare Stage = "prepare"
	Migrate Stage = "migrate"
	Apply   Stage = "apply"
)

// Rollback has the steps that a rollback runs before the earlier release's apply/. No folder has its name.
const Rollback Stage = "rollback"

func allStages() []Stage { return []Stage{Prepare, Migrate, Rollback, Apply} }

// Stages lists the stages in the order in which they run.
func Stages() []Stage { return []Stage{Prepare, Migrate, Apply} }

// Compare orders stages as they run.
func (s Stage) Compare(o Stage) int {
	return cmp.Compare(slices.Index(allStages(), s), slices.Index(allStages(), o))
}

// ID names a step within a release, as stage/filename.
type ID string

// In puts a release before the id, as in v1.3/migrate/10-x.sh.
func (id ID) In(release version.Release) ID {
	return ID(release.String()) + "/" + id
}

// Stage is the stage that the step belongs to.
func (id ID) Stage() Stage {
	stage, _, _ := strings.Cut(string(id), "/")
	return Stage(stage)
}

// Name is the step's file name.
func (id ID) Name() string {
	_, name, _ := strings.Cut(string(id), "/")
	return name
}

// Valid reports whether id has the form of a step's id.
func (id ID) Valid() bool {
	return slices.Contains(allStages(), id.Stage()) && leadingNumber(id.Name()) != "" && !strings.Contains(id.Name(), "/")
}

// Compare orders steps as they run: by stage, by number, then by name.
func (id ID) Compare(o ID) int {
	return cmp.Or(id.Stage().Compare(o.Stage()), compareNames(id.Name(), o.Name()))
}

func compareNames(a, b string) int {
	return cmp.Or(compareNumbers(leadingNumber(a), leadingNumber(b)), cmp.Compare(a, b))
}

// compareNumbers compares digits, since a timestamp used as a number may not fit an int.
func compareNumbers(a, b string) int {
	x := strings.TrimLeft(a, "0")
	y := strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
}

func leadingNumber(name string) string {
	return name[:len(name)-len(strings.TrimLeft(name, "0123456789"))]
}

// Step is one file, or one numbered folder, of a stage.
type Step struct {
	ID      ID
	Kind    Kind
	Path    string // as found under the tree's folder, links unresolved
	Digest  Digest
	Options Options
	// UndoneBy is the later step that has this one in its option "undoes".
	UndoneBy ID
	// Common is set for a step of common/, which every release has.
	Common bool
	// Down takes a migration back. It has the migration's id.
	Down *Step
	// Of is set for a step that a rollback has borrowed from the abandoned release, which is its home.
	Of   ID
	home *Release

	content    Digest   // of its own files, without its inputs
	work       Digest   // with its inputs and without its options, for a migration that has either
	files      []string // its own files, in order. The first has its options.
	build      *build   // set for a kustomization
	inputs     inputs
	inputsLine int
	answerLine int
	testsChart bool     // it is a Helm step with "test: true"
	chartFiles []string // globs of the inputs that a Helm step has without naming them in an option

	unsalted Digest // its digest, before a [Salter] has had it

	text          []byte     // of an action step
	mentions      []mention  // its placeholders
	scriptValues  [][]string // the paths of the values that a script reads
	values        valueSet
	replaces      bool
	condition     *expression.BoundIf // set if its option "if" depends on the upgrade
	conditionLine int
	hadObjects    bool // it is a manifest or a Helm step that is turned off
	wouldBeOff    bool // it is on only as [Caller.EveryStep] is set
	faulty        bool // one of its placeholders is, which has been reported
}

// OwnDigest is the digest of a step without its inputs and values. It is empty for a step that has neither.
func (s Step) OwnDigest() Digest {
	if !s.hasInputs() && !s.UsesValues() {
		return ""
	}
	return s.content
}

// Content is the digest of a step's own files.
func (s Step) Content() Digest { return s.content }

// SameWork reports whether two migrations differ at most in their names, options and values.
func (s Step) SameWork(other Step) bool {
	return s.content != "" && cmp.Or(s.work, s.content) == cmp.Or(other.work, other.content)
}

// InPair reports whether the step undoes another, or is undone.
func (s Step) InPair() bool { return s.UndoneBy != "" || s.Options.Undoes != "" }

// Modified is when one of the step's own files was last written.
func (s Step) Modified() (last time.Time) {
	for _, path := range s.files {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// Verify reports whether the step and its inputs still have the content that it was planned with.
// Prepare may write the inputs of its own steps.
func (s Step) Verify() error {
	if s.Kind == HelmTest || s.Kind == Off {
		return nil // It runs what the cluster has stored, or nothing.
	}
	now, err := s.digestNow()
	if err == nil && s.ID.Stage() == Prepare && now == s.content {
		return nil
	}
	if err == nil {
		now, _, err = s.withInputs(now)
	}
	if err == nil && now != s.unsalted {
		return s.changed()
	}
	return err
}

func (s Step) digestNow() (Digest, error) {
	switch {
	case s.Kind == Script && s.answerLine == 0:
		return DigestFile(s.Path)
	case s.build != nil && s.build.stale():
		s.build = buildKustomization(s.Path)
	}
	sources, err := s.readSources()
	return s.contentOf(sources), err
}

func (s Step) changed() error {
	what := "changed"
	if s.hasInputs() {
		what = "or one of its inputs changed"
	}
	return &Problem{Path: s.Path, Text: what + " after this run was planned, and was not run; the next run takes it as it is"}
}
