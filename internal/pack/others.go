package pack

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the files that belong to other clusters than a package is for.

// others has the files and folders of all clusters but some, each with its cluster.
func (f *Files) others(clusters []string) map[string]string {
	var patterns []string
	for _, pattern := range f.patterns {
		patterns = append(patterns, checkout.Absolute(pattern))
	}
	slices.Sort(patterns)
	owners := steps.OwnersOf(slices.Compact(patterns))
	others := map[string]string{}
	for file, name := range owners {
		isReleases := strings.HasPrefix(strings.ToLower(filepath.Base(file)), "release.y") && f.needed[file]
		if name == "" || slices.Contains(clusters, name) || f.values[file] || isReleases {
			continue
		}
		others[file] = name
		// All is a cluster's that lies in a folder of its name.
		for dir := filepath.Dir(file); !steps.IsWithin(f.tree, dir) && !f.folders[dir]; dir = filepath.Dir(dir) {
			if filepath.Base(dir) == name {
				others[dir] = name
			}
		}
	}
	known := slices.Compact(slices.Sorted(slices.Values(append(steps.ClustersIn(owners), clusters...))))
	for file := range f.wanted {
		if name := f.namedAfter(file, known); name != "" && !slices.Contains(clusters, name) && !f.needed[file] && !f.values[file] {
			others[file] = name
		}
	}
	return others
}

// namedAfter finds the cluster whose name a file or one of its folders has, where another cluster has the like beside it.
// A script may choose among such files in ways that its text does not show.
func (f *Files) namedAfter(file string, clusters []string) string {
	for path := file; !steps.IsWithin(f.tree, path); path = filepath.Dir(path) {
		dir, base := filepath.Split(path)
		for _, name := range clusters {
			rest, begins := strings.CutPrefix(base, name)
			hasTheLike := func(other string) bool {
				_, err := os.Stat(dir + other + rest)
				return other != name && err == nil
			}
			if begins && (rest == "" || rest[0] == '.') && slices.ContainsFunc(clusters, hasTheLike) {
				return name
			}
		}
	}
	return ""
}

// isUnchosen reports a file of values that some value could choose, where the package's clusters do not. It may be another site's.
func (f *Files) isUnchosen(file string) bool {
	script, named := f.named[file]
	return (!named || script != "") && slices.ContainsFunc(f.choices, func(glob string) bool {
		matches, _ := filepath.Match(checkout.Absolute(glob), file) // A path that is no glob matches nothing.
		return matches
	})
}
