package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Source is where a tree came from. The zero value is unknown, as in the first release's records.
type Source struct {
	Host   string `json:"host,omitempty"`
	Folder string `json:"folder,omitempty"`
	// Commit is empty outside git. Path is the tree's place in that commit.
	Commit string `json:"commit,omitempty"`
	Path   string `json:"path,omitempty"`
	// Uncommitted is set when the tree had steps that the commit lacks.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// Dirty is set when any file of the tree, or one that it reads, differed from the commit.
	Dirty bool `json:"dirty,omitempty"`
	// Package is the digest of the package that the tree came from. Folder then says where that lies, and Version what it is for.
	Package digest.Digest   `json:"package,omitempty"`
	Version version.Version `json:"version,omitzero"`
	Extra   Extra           `json:",embed"`
}

// GitPrefix stands before a commit of the tree's own repository, where a person names a source.
const GitPrefix = "git:"

// RegistryPrefix stands before a package in a registry.
const RegistryPrefix = "oci://"

// PackageSource is that of a tree from a package.
func PackageSource(p *steps.Packed) Source {
	return Source{Folder: p.Source, Package: p.Digest, Version: p.Version.Version}
}

// Pinned names the package so that nothing else can be meant. It is empty if there is none.
func (s Source) Pinned() string {
	if s.Package == "" {
		return ""
	}
	return s.Folder + "@" + string(s.Package)
}

// SameContent reports whether both have one commit or package, or neither has any.
func (s Source) SameContent(o Source) bool { return s.Commit == o.Commit && s.Package == o.Package }

// IsZero reports whether the source is unknown.
func (s Source) IsZero() bool { return s.Folder == "" }

// SameFolder reports whether both are one folder on one machine.
func (s Source) SameFolder(o Source) bool {
	return !s.IsZero() && s.Package == "" && s.Host == o.Host && s.Folder == o.Folder
}

func (s Source) String() string {
	switch {
	case s.IsZero():
		return "an unknown place"
	case s.Package != "":
		return "the package " + s.Pinned()
	case s.Commit == "":
		return fmt.Sprintf("%s on %s", s.Folder, s.Host)
	case s.Uncommitted:
		return fmt.Sprintf("commit %.12s, with uncommitted steps in %s on %s", s.Commit, s.Folder, s.Host)
	case s.Dirty:
		return fmt.Sprintf("commit %.12s, with uncommitted edits in %s on %s", s.Commit, s.Folder, s.Host)
	}
	return fmt.Sprintf("commit %.12s", s.Commit)
}

// Relation is how a tree stands to the one from which a record last listed its steps.
type Relation int

// The relations.
const (
	// Unrelated: nothing shows which is newer.
	Unrelated Relation = iota
	// SameOrLater: it is that very tree, or grew from it. What it lacks was removed on purpose.
	SameOrLater
	// Older: git shows that it came before.
	Older
	// Incomplete: one of its submodules is missing, or is not at the commit that it should be.
	Incomplete
)

// NoteSource records where the tree came from that now lists the steps. Edits that a done step may have had stay on record, unless they are committed.
func (u *Upgrade) NoteSource(source Source) {
	ran := slices.ContainsFunc(u.Steps, func(s Step) bool { return s.State == Done })
	source.Dirty = source.Dirty || (u.Source.Dirty && ran && source.Commit == u.Source.Commit)
	u.Source = source
}

// Origin is what the history keeps of a source.
type Origin struct {
	Commit  string        `json:"commit,omitempty"`
	Package digest.Digest `json:"package,omitempty"`
	Dirty   bool          `json:"dirty,omitempty"`
}

// Origin is zero if the source has neither a commit nor a package.
func (s Source) Origin() Origin {
	return Origin{Commit: s.Commit, Package: s.Package, Dirty: s.Dirty || s.Uncommitted}
}

// Tree is a short form for a table.
func (o Origin) Tree() string {
	switch {
	case o.Package != "":
		return fmt.Sprintf("package %.19s", o.Package)
	case o.Dirty:
		return fmt.Sprintf("%.12s, dirty", o.Commit)
	}
	return fmt.Sprintf("%.12s", o.Commit)
}

// NoteSource records where the tree came from that a baseline has read.
func (a *Applied) NoteSource(source Source) { a.Source = source }

// NoteOtherFiles records the release's files that belong to no step.
func (u *Upgrade) NoteOtherFiles(files map[string]steps.Digest) { u.OtherFiles = files }

// Watched names something that prepare edited, in a way that means the same on every machine.
type Watched string

// Base is what the name of a [Watched] is relative to.
type Base string

// The bases.
const (
	InTree    Base = "tree" // a path, from the tree's folder
	InWorkDir Base = "work" // a path, from the scripts' working folder
	AStep     Base = "step" // a step's id
)

// Watch makes a [Watched].
func (b Base) Watch(name string) Watched { return Watched(string(b) + ":" + name) }

// IsFolder reports a name that stands for several files. It ends in a slash.
func (w Watched) IsFolder() bool { return strings.HasSuffix(string(w), "/") }

// Split is the inverse of [Base.Watch].
func (w Watched) Split() (Base, string) {
	base, name, _ := strings.Cut(string(w), ":")
	return Base(base), name
}
