package steps

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const (
	// maxNamedExtras is how many of a release's other files the record names. Beyond it, it names their top folders.
	maxNamedExtras = 40
	// maxDigestedExtra is the size beyond which such a file is known only by its size.
	maxDigestedExtra = 8 << 20
)

// OtherFiles digests the files in a release's folder, and in common/, that are part of no step's digest.
// A step may read them all the same. What cannot be read is left out.
func (r *Release) OtherFiles() map[string]Digest {
	covered := map[string]bool{}
	for _, path := range r.valuesFiles {
		covered[RealPath(path)] = true
	}
	for _, s := range slices.Concat(r.Steps, r.Downs().Steps) {
		for _, path := range slices.Concat(s.files, slices.Collect(maps.Values(s.inputs.files))) {
			covered[path] = true
		}
		if s.build != nil {
			for path := range s.build.files {
				covered[path] = true
			}
		}
	}
	files := map[string]Digest{}
	byTop := map[string]map[string]Digest{}
	root := filepath.Dir(r.Dir)
	for _, dir := range r.Folders() {
		_ = walkFiles(dir, map[string]bool{}, func(path string, size int64) error {
			base := strings.ToLower(filepath.Base(path))
			exempt := strings.HasSuffix(base, ".md") || base == "release.yaml" || base == "release.yml"
			if exempt || covered[path] || covered[RealPath(path)] {
				return nil
			}
			name, _ := filepath.Rel(root, path)
			name = norm.NFC.String(name)
			files[name] = digestOther(path, size)
			top := filepath.Join(strings.SplitN(name, "/", 3)[:2]...)
			if byTop[top] == nil {
				byTop[top] = map[string]Digest{}
			}
			byTop[top][name] = files[name]
			if len(files) == maxInputs {
				return fs.SkipAll
			}
			return nil
		})
	}
	switch {
	case len(files) <= maxNamedExtras:
		return files
	case len(byTop) > maxNamedExtras:
		return map[string]Digest{r.Name: digestOfAll(files)}
	}
	tops := map[string]Digest{}
	for top, below := range byTop {
		tops[top] = digestOfAll(below)
	}
	return tops
}

func digestOther(path string, size int64) Digest {
	if size > maxDigestedExtra {
		return Digest(fmt.Sprint(size))
	}
	digest, _ := DigestFile(path) // One that cannot be read has none.
	return digest
}

// DigestMatches digests those of the files that a glob matches which count. It is empty if there are none, or too many.
func DigestMatches(dir, glob string, counts func(path string) bool) Digest {
	found, err := findInputs(dir, []string{glob})
	digests := map[string]Digest{}
	for _, name := range slices.Sorted(maps.Keys(found.files)) {
		path := found.files[name]
		if info, err := os.Stat(path); err == nil && counts(path) {
			_, below, _ := strings.Cut(name, "/") // So that it is the same in each release's folder.
			digests[below] += digestOther(path, info.Size())
		}
	}
	if err != nil || len(digests) == 0 {
		return ""
	}
	return digestOfAll(digests)
}

// IsGiven reports a file of --values.
func (r *Release) IsGiven(path string) bool {
	return slices.ContainsFunc(r.settings.Given, func(file ValuesFile) bool { return RealPath(file.Path) == RealPath(path) })
}
