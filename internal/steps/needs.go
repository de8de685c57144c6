package steps

import (
	"maps"
	"path/filepath"
	"slices"
)

// This file lists the files that a tree is known to read, for a package.

// Needs lists the files that the release's steps, and its down steps, are made of. Its values are not among them.
func (r *Release) Needs() (paths []string) {
	if r.path != "" {
		paths = append(paths, r.path)
	}
	for _, s := range slices.Concat(r.Steps, r.Downs().Steps) {
		paths = slices.Concat(paths, s.files, slices.Collect(maps.Values(s.inputs.files)), s.build.seenFrom(s.Path))
	}
	return paths
}

// seenFrom lists the files that a build has read, by the paths that lead to them from its folder. A nil build has none.
func (b *build) seenFrom(dir string) (paths []string) {
	if b == nil {
		return nil
	}
	for path := range b.files {
		relative, _ := filepath.Rel(RealPath(dir), path) // Both are absolute.
		paths = append(paths, filepath.Join(dir, relative))
	}
	return paths
}

// OwnValues lists the release's files of values, but for those of the caller and those with an absolute path.
func (r *Release) OwnValues() []string { return r.ownValues }

// OwnHooks lists the hooks, but for those with an absolute path.
func (s *Settings) OwnHooks() []string { return s.ownHooks }

// Folders lists the release's own, and common/.
func (r *Release) Folders() []string { return append([]string{r.Dir}, r.commonDirs...) }

// Included lists the files that package.include names.
func (s *Settings) Included() ([]string, error) {
	if slices.ContainsFunc(s.include, filepath.IsAbs) {
		return nil, &Problem{Path: s.Path, Text: "package.include takes paths relative to this file, which are the same on every machine"}
	}
	found, err := findInputs(filepath.Dir(s.Path), s.include)
	var problems Problems
	problems.Add(err)
	for _, glob := range found.unmatched {
		problems.Addf(s.Path, 0, "package.include: %q matches no file; it is relative to this file", glob)
	}
	return slices.Collect(maps.Values(found.files)), problems.Err()
}

// Matches lists the files that a glob matches, as the option "inputs" does.
func Matches(dir, glob string) ([]string, error) {
	found, err := findInputs(dir, []string{glob})
	return slices.Sorted(maps.Values(found.files)), err
}
