package steps

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
)

// This file finds the files that belong to one cluster each.

// ClusterHole stands in a path for the name of any cluster. It is a plain word, so that it can stand in a script too.
const ClusterHole = "anyclusterofstep"

// valuesEntries lists those of the settings and of every release.
func (t *Tree) valuesEntries() []valuesPath {
	entries := slices.Clone(t.Settings.values)
	for _, folder := range t.Folders {
		r := &Release{Folder: new(*folder)}
		r.readSettings(t.Settings.Name, new(Problems)) // Reading the release reports its faults.
		entries = append(entries, r.defaults...)
	}
	return slices.DeleteFunc(entries, t.Settings.doesWithout)
}

// Clusters lists the names that ${STEP_CLUSTER} may stand for, going by the files that the entries of "values" match.
func (t *Tree) Clusters() ([]string, error) {
	var patterns []string
	var problems Problems
	for _, entry := range t.valuesEntries() {
		pattern, _ := entry.expand(t.Settings.lookupWith(func() string { return ClusterHole }))
		if len(matchesOf(pattern)) == 0 && strings.Contains(pattern, ClusterHole) {
			problems.Addf(entry.in, entry.line, "values: no file matches %s", entry.name)
		}
		patterns = append(patterns, pattern)
	}
	return ClustersIn(OwnersOf(patterns)), problems.Err()
}

// ClustersIn lists the names that [OwnersOf] has found.
func ClustersIn(owners map[string]string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(maps.Values(owners))), func(name string) bool {
		return name == "" || IsLitter(name) || strings.HasPrefix(name, "_")
	})
}

// OwnersOf finds the files that some paths match, each with the cluster that fills their [ClusterHole]. That is empty for a file of all clusters.
func OwnersOf(patterns []string) map[string]string {
	owners := map[string]string{}
	for _, pattern := range patterns {
		// Of two that match a file, the one that leaves less to the name is meant.
		for file, name := range matchesOf(pattern) {
			if known, seen := owners[file]; !seen || len(name) < len(known) {
				owners[file] = name
			}
		}
	}
	return owners
}

// ValuesPatterns lists the paths of all files of values, the charts' too, with a [ClusterHole] wherever the cluster or the context chooses one.
func (t *Tree) ValuesPatterns() (patterns []string) {
	anyOne := new(*t.Settings)
	anyOne.caller.AnyCluster = false
	anyOne.caller.Context = func() string { return ClusterHole }
	for _, entry := range (&Tree{Settings: anyOne, Folders: t.Folders}).valuesEntries() {
		if pattern, err := entry.expand(anyOne.lookupWith(func() string { return ClusterHole })); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	for _, folder := range t.Folders {
		release, _ := t.Read(folder.Version) // Whoever needs the release reports its faults.
		for _, s := range release.Steps {
			patterns = append(patterns, s.chartValuesPatterns()...)
		}
	}
	return patterns
}

var anyPlaceholder = regexp.MustCompile(`\$\{[^}]*\}`)

// ValuesChoices lists, as globs, those of the [Tree.ValuesPatterns] whose names depend on another placeholder than the cluster.
func ValuesChoices(patterns []string) (globs []string) {
	for _, pattern := range patterns {
		if anyPlaceholder.MatchString(pattern) {
			globs = append(globs, anyPlaceholder.ReplaceAllString(pattern, "*"))
		}
	}
	return globs
}

func (s Step) chartValuesPatterns() (patterns []string) {
	if s.Kind != Helm && s.Kind != Off { // A Helm step counts also while it is turned off.
		return nil
	}
	roots, _ := document.Parse(s.text) // Its driver reports its faults.
	if len(roots) == 0 {
		return nil
	}
	document.Walk(entryOf(roots[0], "valuesFiles"), func(n *yaml.Node) {
		if n.Kind == yaml.ScalarNode {
			patterns = append(patterns, s.Beside(strings.ReplaceAll(strings.TrimSpace(n.Value), "${upgrade.cluster}", ClusterHole)))
		}
	})
	return patterns
}

// maxSlashes is how many a cluster's name may have. A context of EKS has one, and a context of OpenShift two.
const maxSlashes = 3

// matchesOf finds the files that a path with a [ClusterHole] in it matches, each with what fills the hole.
func matchesOf(pattern string) map[string]string {
	filled, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(filepath.Clean(pattern)), ClusterHole, "(.*)") + "()$")
	if err != nil {
		return nil // A name that is not UTF-8 is no cluster's.
	}
	names := map[string]string{}
	known := map[string]bool{}
	for slashes := range maxSlashes + 1 {
		glob := strings.ReplaceAll(globSign.ReplaceAllString(pattern, `\$0`), ClusterHole, "*"+strings.Repeat("/*", slashes))
		files, _ := filepath.Glob(glob) // Every sign in it is escaped.
		for _, file := range files {
			if m := filled.FindStringSubmatch(filepath.Clean(file)); m != nil && (slashes == 0 || isNestedName(m[1], known)) {
				names[file] = m[1]
				known[m[1]] = true
			}
		}
		if !hasOwnFolder(pattern) {
			break
		}
	}
	return names
}

// hasOwnFolder reports whether the clusters' names begin in a folder that is only for them. In one that holds a tree, deeper files are no cluster's.
func hasOwnFolder(pattern string) bool {
	before, _, found := strings.Cut(pattern, ClusterHole)
	entries, err := os.ReadDir(filepath.Dir(before + "x"))
	return found && err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		settings, _ := FindSettings(filepath.Join(filepath.Dir(before+"x"), e.Name())) // What is no folder has none.
		return settings != "" || slices.Contains(Stages(), Stage(e.Name())) || slices.Contains([]string{"step.yaml", "step.yml", ".git"}, e.Name())
	})
}

// isNestedName tells a name with slashes from a hidden file, and from one that lies in the folder of a known cluster.
func isNestedName(name string, known map[string]bool) bool {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") || known[strings.Join(parts[:i], "/")] {
			return false
		}
	}
	return true
}
