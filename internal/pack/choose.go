package pack

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file chooses the files of a package.

// Files collects them. It is a [driver.Keeper].
type Files struct {
	tree string
	// needed are known to be read. wanted only may be, and stay out if anything speaks against them.
	needed, wanted map[string]bool
	// named has, for each wanted file that a script names, that script.
	named map[string]string
	// values are the chosen clusters' own, and the settings.
	values  map[string]bool
	folders map[string]bool
	// barred has the files that never go in, each with why.
	barred   map[string]string
	patterns []string
	// choices are globs of the files of which a value chooses one.
	choices []string
	later   []string
	remote  map[string][]byte

	problems steps.Problems
	Warnings []string
}

// NewFiles begins with none.
func NewFiles(treeDir string) *Files {
	return &Files{
		tree:    checkout.Absolute(treeDir),
		needed:  map[string]bool{},
		wanted:  map[string]bool{},
		named:   map[string]string{},
		values:  map[string]bool{},
		folders: map[string]bool{},
		barred:  map[string]string{},
		remote:  map[string][]byte{},
	}
}

// KeepRemote adds a chart or a schema.
func (f *Files) KeepRemote(address string, data []byte) { f.remote[address] = data }

// KeepFile adds a file that a chart has.
func (f *Files) KeepFile(path string) { f.needed[checkout.Absolute(path)] = true }

// Bar keeps a file out, such as a key.
func (f *Files) Bar(path, why string) { f.barred[steps.RealPath(path)] = why }

func (f *Files) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(f.Warnings, text) {
		f.Warnings = append(f.Warnings, text)
	}
}

func add(set map[string]bool, paths ...string) {
	for _, path := range paths {
		if path != "" {
			set[checkout.Absolute(path)] = true
		}
	}
}

// AddTree adds the releases up to one, as one cluster reads them. It leaves their faults to the caller.
func (f *Files) AddTree(tree *steps.Tree, last version.Release) {
	s := tree.Settings
	add(f.values, s.Path)
	included, err := s.Included()
	f.problems.Add(err)
	add(f.wanted, included...)
	for _, path := range included {
		f.named[checkout.Absolute(path)] = ""
	}
	for _, path := range []string{s.Test.Before, s.Test.Setup} {
		if path != "" && steps.IsWithin(checkout.Absolute(path), f.tree) {
			f.addFolder(path)
		}
	}
	for _, given := range s.Given {
		f.Bar(given.Path, "it is given with --values")
	}
	patterns := tree.ValuesPatterns()
	f.patterns = append(f.patterns, patterns...)
	f.choices = append(f.choices, steps.ValuesChoices(patterns)...)
	for _, folder := range tree.Folders {
		if folder.Version.Compare(last) > 0 {
			f.later = append(f.later, checkout.Absolute(folder.Dir))
			continue
		}
		release, _ := tree.Read(folder.Version)
		f.addRelease(release, s)
	}
}

func (f *Files) addFolder(path string) {
	files, err := steps.Matches(path, ".")
	f.problems.Add(err)
	add(f.wanted, files...)
}

func (f *Files) addRelease(release *steps.Release, s *steps.Settings) {
	add(f.needed, release.Needs()...)
	add(f.values, release.OwnValues()...)
	for _, dir := range release.Folders() {
		add(f.folders, dir)
		f.addFolder(dir)
	}
	names := checkout.NewNames(f.tree, release)
	for _, step := range slices.Concat(release.Steps, release.Downs().Steps) {
		if step.Kind == steps.Script {
			f.addNamed(step.Path, names.Carry(step.Path), step.Options.NoPreflight)
		}
	}
	for _, hook := range slices.Sorted(maps.Values(s.Hooks)) {
		if !slices.Contains(s.OwnHooks(), hook) {
			f.warnf("the hook %s has an absolute path, so it is not packed, and each site needs its own", hook)
			continue
		}
		add(f.needed, hook)
		f.addNamed(hook, names.Carry(hook), false)
	}
}

func (f *Files) addNamed(script string, carried checkout.Carried, unchecked bool) {
	add(f.wanted, carried.Files...)
	for _, file := range carried.Files {
		f.addModulesBeside(file)
		if _, known := f.named[file]; !known {
			f.named[file] = script
		}
	}
	f.patterns = append(f.patterns, carried.Patterns...)
	const remedy = "a site has another working folder, so name it from $STEP_RELEASE_DIR"
	for _, file := range carried.Bare {
		if steps.IsWithin(file, f.tree) && !unchecked {
			f.problems.Addf(script, 0, "names %s from the working folder; %s", shown(file), remedy)
		} else {
			f.warnf("%s names %s from the working folder, so that is not packed; unless it is the site's own, name it from $STEP_RELEASE_DIR", script, shown(file))
		}
	}
	for _, file := range carried.FromWork {
		if _, known := f.named[file]; !known && !f.needed[file] && !steps.IsWithin(file, f.tree) {
			f.warnf("%s may read %s, which is not packed; if it does, list that under package.include", script, shown(file))
		} else {
			add(f.wanted, file)
		}
	}
}

// addModulesBeside adds what a program may import without naming a file.
func (f *Files) addModulesBeside(program string) {
	extension := filepath.Ext(program)
	if !slices.Contains([]string{".py", ".rb", ".js", ".pl"}, extension) {
		return
	}
	for _, glob := range []string{"*" + extension, "*/*" + extension} {
		files, _ := steps.Matches(filepath.Dir(program), glob) // The glob is sound, and one that matches too much names none.
		add(f.wanted, files...)
	}
}

// shown is a path as a person would type it.
func shown(path string) string {
	relative, err := filepath.Rel(checkout.Absolute("."), path)
	if err != nil {
		return path
	}
	return relative
}

// Choose lists the files that go in, with their absolute paths. With all, no cluster's are left out.
func (f *Files) Choose(ctx context.Context, clusters []string, all bool) ([]string, error) {
	ignored, err := checkout.Ignored(ctx, f.tree)
	if err != nil {
		return nil, err
	}
	others := f.others(clusters)
	whyBarred := func(path string) string {
		for dir := path; !all && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if others[dir] != "" {
				return "it belongs to the cluster " + others[dir]
			}
		}
		return f.barred[steps.RealPath(path)]
	}
	chosen := maps.Clone(f.values)
	for _, path := range slices.Sorted(maps.Keys(f.needed)) {
		if why := whyBarred(path); why != "" {
			f.problems.Addf(shown(path), 0, "is read by a step, as part of a chart or of its inputs, and cannot go in the package, as %s. Move it out of the chart, or narrow the inputs", why)
		}
		chosen[path] = true
	}
	for _, path := range slices.Sorted(maps.Keys(f.wanted)) {
		switch {
		case chosen[path] || whyBarred(path) != "":
		case !all && f.isUnchosen(path):
			f.warnf("%s is left out, as only other values choose it; to pack it, list it under package.include", shown(path))
		case f.mayGoIn(path, ignored(path)):
			chosen[path] = true
		}
	}
	return slices.Sorted(maps.Keys(chosen)), f.problems.Err()
}

// mayGoIn keeps out what may be a credential, unless package.include names it.
func (f *Files) mayGoIn(path string, ignored bool) bool {
	script, named := f.named[path]
	isHidden := strings.HasPrefix(filepath.Base(path), ".")
	switch {
	case slices.ContainsFunc(f.later, func(dir string) bool { return steps.IsWithin(path, dir) }):
		return false
	case named && script == "":
		return true
	case named && (ignored || isHidden):
		f.warnf("%s names %s, which is left out, as it is hidden or git ignores it; to pack it, list it under package.include", script, shown(path))
	}
	return !ignored && !isHidden
}
