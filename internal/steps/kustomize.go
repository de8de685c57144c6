package steps

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

func kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// build is a kustomization's output, and the files from which it came.
type build struct {
	text  []byte
	err   error
	files map[string][sha256.Size]byte
	// withPlaceholders are those of the files that seem to have any.
	withPlaceholders []string
}

// stale reports whether building again could give another result.
func (b *build) stale() bool {
	if b.err != nil {
		return true
	}
	for path, sum := range b.files {
		if data, err := os.ReadFile(path); err != nil || sha256.Sum256(data) != sum {
			return true
		}
	}
	return false
}

// manifestsBelow lists the manifests that the build read from subfolders of dir. A nil build has none.
func (b *build) manifestsBelow(dir string) []string {
	if b == nil {
		return nil
	}
	var paths []string
	for _, path := range slices.Sorted(maps.Keys(b.files)) {
		if name, err := filepath.Rel(RealPath(dir), path); err == nil && filepath.IsLocal(name) && filepath.Dir(name) != "." && IsManifestName(name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// What one build may read, counting a base again for each use.
const (
	maxBuildReads = 20_000
	maxBuildBytes = 4 * MaxManifestSize
)

// buildDisk is the file system as kustomize sees it. It notes each file that is read, and keeps a build within bounds.
type buildDisk struct {
	filesys.FileSystem
	files            map[string][sha256.Size]byte
	withPlaceholders []string
	reads, bytes     int
	building         map[string]bool // folders of transformers, while they are built
	// fault is the first read that was refused. kustomize would reword it, or take the file for a folder.
	fault error
}

func (d *buildDisk) ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() || d.fault != nil {
		return nil, cmp.Or(d.fault, err, errors.New(path+" is a folder"))
	}
	d.reads++
	d.bytes += int(info.Size())
	var data []byte
	switch {
	case !info.Mode().IsRegular():
		err = errors.New("is not a regular file")
	case info.Size() > MaxManifestSize:
		err = errors.New("is larger than the limit of 64 MiB")
	case d.reads > maxBuildReads || d.bytes > maxBuildBytes:
		err = errors.New("takes its kustomization past the limit of 20,000 files or 256 MiB read")
	default:
		if data, err = d.FileSystem.ReadFile(path); err != nil {
			return nil, err
		}
		d.files[path] = sha256.Sum256(data)
		err = document.CheckAliases(data)
		if values.Mentioned(data) {
			d.withPlaceholders = append(d.withPlaceholders, path)
		}
	}
	if err != nil {
		d.fault = &Problem{Path: path, Text: err.Error()}
	}
	return data, d.fault
}

// buildKustomization builds a folder from local files alone: a step's digest has to
// describe what is applied, and loading a tree must neither fetch nor run anything.
func buildKustomization(dir string) *build {
	b := &build{files: map[string][sha256.Size]byte{}}
	disk := &buildDisk{FileSystem: filesys.MakeFsOnDisk(), files: b.files, building: map[string]bool{}}
	b.text, b.err = kustomize(dir, disk)
	b.withPlaceholders = disk.withPlaceholders
	return b
}

func kustomize(dir string, disk *buildDisk) (text []byte, err error) {
	defer func() {
		// The library panics on some malformed objects, such as one whose annotations are a list.
		if recover() != nil {
			err = &Problem{Path: kustomizationIn(dir), Text: "kustomize cannot read one of its objects; check their labels and annotations"}
		}
	}()
	if err := checkLocal(dir, disk, map[string]bool{}); err != nil {
		return nil, err
	}
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, dir)
	if err == nil {
		text, err = resources.AsYaml()
	}
	if err != nil {
		return nil, cmp.Or(disk.fault, error(&Problem{Path: kustomizationIn(dir), Text: "kustomize: " + withoutData(err)}))
	}
	if len(text) > MaxManifestSize {
		return nil, &Problem{Path: dir, Text: "builds to more than the limit of 64 MiB a manifest step"}
	}
	return text, nil
}

// withoutData cuts kustomize's message where it begins to quote an object or a literal, which may be secret.
func withoutData(err error) string {
	text := err.Error()
	for _, start := range []string{
		"\n",
		"{",
		"map[",
		"literal source",
		"env source",
		"unknown anchor",
		"cannot decode",
		"invalid map key",
		"repeats the key",
		"key name",
		"utf8",
	} {
		if i := strings.Index(text, start); i >= 0 {
			text = text[:i+len(start)] + " ... (cut, as it may quote a secret; kubectl kustomize shows the rest)"
		}
	}
	return strings.ReplaceAll(text, "\n", "")
}
