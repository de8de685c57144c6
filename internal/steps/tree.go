package steps

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/version"
)

// Tree is a folder of releases. A release is read only when it is asked for, so a fault in
// one does not stand in the way of another.
type Tree struct {
	Dir      string
	Settings *Settings
	Folders  []*Folder // oldest first

	common   []entry
	faultsOf map[version.Release][]error // faults at the top of the tree that concern one release
	read     map[version.Release]readRelease
	builds   map[string]*build
	ignored  map[string]bool
}

type readRelease struct {
	release *Release
	err     error
}

// Folder is a release whose steps have not been read.
type Folder struct {
	Version version.Release
	Name    string
	Dir     string
	// From, when given, replaces the usual rule for entering the release. [Tree.Read] and [Tree.Outline] set it.
	From version.Range
	// Replaces has the earlier releases whose migrations an upgrade to this one may leave out. It is set along with From.
	Replaces version.Range
	// Migrations are the folder's own. [Tree.Outline] sets them.
	Migrations []ID
	// Data has a digest of the files that each of its migrations names. Whoever compares migrations across releases sets it.
	Data map[ID]Digest

	outlined bool
}

// Folder finds a release's folder, or returns nil.
func (t *Tree) Folder(v version.Release) *Folder {
	if i, found := t.search(v); found {
		return t.Folders[i]
	}
	return nil
}

// search finds the place that a release has among the folders, or would have.
func (t *Tree) search(v version.Release) (i int, found bool) {
	return slices.BinarySearchFunc(t.Folders, v, func(f *Folder, v version.Release) int { return f.Version.Compare(v) })
}

// Between lists the folders after one release and before another. The list is a part of the tree's own, and must not be changed.
func (t *Tree) Between(after, before version.Release) []*Folder {
	start, found := t.search(after)
	if found {
		start++
	}
	end, _ := t.search(before)
	return slices.Clip(t.Folders[start:max(start, end)])
}

func (t *Tree) loader() *loader {
	return &loader{root: t.Dir, settings: t.Settings, builds: t.builds, ignored: t.ignored}
}

// Open lists the releases in dir. Its error has the faults that concern all of them. On error, it also returns what could be read.
func Open(dir string, settings *Settings) (*Tree, error) {
	t := &Tree{
		Dir:      dir,
		Settings: settings,
		faultsOf: map[version.Release][]error{},
		read:     map[version.Release]readRelease{},
		builds:   map[string]*build{},
		ignored:  map[string]bool{},
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return t, &Problem{Path: dir, Text: "no such folder; name the tree with --dir or --package, or start one with: step init"}
	}
	l := t.loader()
	for _, e := range l.entries(dir) {
		v, err := version.Parse(e.name)
		isCommon := strings.EqualFold(e.name, "common")
		switch {
		case err == nil && (e.folder || e.err != nil):
			t.addFolder(e, v)
		case e.err != nil && isCommon:
			l.problems.Add(e.err)
		case !e.folder:
			if settings.Path == "" && !strings.EqualFold(e.name, "setup.yaml") {
				l.nearSettings(e, "step")
			}
			if leadingNumber(e.name) != "" && (IsManifestName(e.name) || strings.HasSuffix(e.name, ".sh")) {
				l.stray(e)
			}
		case isCommon:
			t.common = append(t.common, e)
			path, err := findFile(e.path, "release")
			l.problems.Add(err)
			if path != "" {
				l.problems.Addf(path, 0, "is not read; each release needs its own")
			}
		case distance(e.name, "common") <= 1 || slices.Contains(Stages(), Stage(e.name)):
			l.problems.Addf(e.path, 0, "is not read: stages belong in a release's folder, such as v1.1/, or in common/")
		}
	}
	return t, l.problems.Err()
}

// Reopen is [Open] again, for a tree that may have been edited, or for another cluster. Kustomizations whose files are unchanged are not built again.
func (t *Tree) Reopen(settings *Settings) (*Tree, error) {
	again, err := Open(t.Dir, settings)
	again.builds = t.builds
	return again, err
}

func (t *Tree) addFolder(e entry, v version.Version) {
	release := v.Release()
	fault := e.err
	i, taken := t.search(release)
	switch {
	case v != release.First():
		fault = &Problem{Path: e.path, Text: "names a patch, but one folder serves all patches of a release; move its steps to " + release.String()}
	case taken:
		fault = &Problem{Path: e.path, Text: "names the same release as " + t.Folders[i].Dir + "; keep one folder"}
	default:
		t.Folders = slices.Insert(t.Folders, i, &Folder{Version: release, Name: e.name, Dir: e.path})
	}
	if fault != nil {
		t.faultsOf[release] = append(t.faultsOf[release], fault)
	}
}

// Read reads a release, once. It returns nil when the tree has no folder for it. On error, it also returns what could be read.
func (t *Tree) Read(v version.Release) (*Release, error) {
	if t.Folder(v) == nil && t.faultsOf[v] == nil {
		return nil, nil
	}
	if _, known := t.read[v]; !known {
		l := t.loader()
		for _, fault := range t.faultsOf[v] {
			l.problems.Add(fault)
		}
		var release *Release
		if folder := t.Folder(v); folder != nil {
			release = t.readRelease(l, folder)
		}
		t.read[v] = readRelease{release, l.problems.Err()}
	}
	return t.read[v].release, t.read[v].err
}

func (t *Tree) readRelease(l *loader, folder *Folder) *Release {
	r := &Release{Folder: folder, settings: t.Settings}
	if _, err := os.Stat(folder.Dir); err != nil {
		l.problems.Add(err)
		return r
	}
	for _, e := range t.common {
		r.commonDirs = append(r.commonDirs, e.path)
	}
	r.readSettings(t.Settings.Name, &l.problems)
	l.readValues(r)
	l.readWindow(r)
	byID := map[ID]Step{}
	for _, e := range append(slices.Clone(t.common), entry{path: folder.Dir}) {
		for _, s := range l.stages(e.path) {
			s.Common = e.path != folder.Dir
			byID[s.ID] = s
		}
	}
	if len(byID) > MaxSteps {
		l.problems.Addf(r.Dir, 0, "has %d steps; the limit is 1,000 a release", len(byID))
		return r
	}
	r.Steps = slices.SortedFunc(maps.Values(byID), func(a, b Step) int { return a.ID.Compare(b.ID) })
	for i := range r.Steps {
		l.read(r, &r.Steps[i], r.Steps[:i])
	}
	l.checkOrder(r.Steps)
	l.checkPairAnswers(r.Steps)
	l.checkUnreplaced(r)
	r.addChartTests()
	return r
}

// Known is a release that has been read, however faulty, or nil. It reads nothing.
func (t *Tree) Known(v version.Release) *Release { return t.read[v].release }

// ReadAll reads every release, and reports every fault that [Open] has not. On error, it also returns what could be read.
func (t *Tree) ReadAll() ([]*Release, error) {
	var problems Problems
	for _, v := range slices.SortedFunc(maps.Keys(t.faultsOf), version.Release.Compare) {
		_, err := t.Read(v)
		problems.Add(err)
	}
	var releases []*Release
	for _, folder := range t.Folders {
		release, err := t.Read(folder.Version)
		problems.Add(err)
		releases = append(releases, release)
	}
	return releases, problems.Err()
}

// Outline reads just enough of the folders from one release up to another to find a route through them, and to tell which have migrations.
// None of their steps is about to run, so their faults are passed over. It reports only a
// misnamed folder, which would hide a release from the route.
func (t *Tree) Outline(after, before version.Release) error {
	var problems Problems
	for _, v := range slices.SortedFunc(maps.Keys(t.faultsOf), version.Release.Compare) {
		if v.Compare(after) > 0 && v.Compare(before) < 0 && t.Folder(v) == nil {
			problems.Add(t.faultsOf[v][0])
		}
	}
	for _, folder := range t.Folders {
		if folder.outlined || folder.Version.Compare(after) < 0 || folder.Version.Compare(before) >= 0 {
			continue
		}
		folder.outlined = true
		l := t.loader()
		(&Release{Folder: folder}).readSettings(t.Settings.Name, &l.problems)
		for _, s := range l.stages(folder.Dir) {
			if s.ID.Stage() == Migrate {
				folder.Migrations = append(folder.Migrations, s.ID)
			}
		}
	}
	return problems.Err()
}

// Prepares reports whether a release has steps in prepare/. It reads none of them.
func (t *Tree) Prepares(folder *Folder) bool {
	return slices.ContainsFunc(append(slices.Clone(t.common), entry{path: folder.Dir}), func(e entry) bool {
		return slices.ContainsFunc(t.loader().stages(e.path), func(s Step) bool { return s.ID.Stage() == Prepare })
	})
}

// IdleIgnores warns of the globs of "ignore" that match nothing. Call it after [Tree.ReadAll].
func (t *Tree) IdleIgnores() (warnings []string) {
	for _, glob := range t.Settings.Ignore {
		if !t.ignored[glob] {
			warnings = append(warnings, fmt.Sprintf("%s: ignore: %q matches nothing; give a name, or the end of a path below the tree", t.Settings.Path, glob))
		}
	}
	return warnings
}
