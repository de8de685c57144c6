package steps

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// remoteName matches what kustomize would hand to git or to HTTP, even if a local file has that name.
var remoteName = regexp.MustCompile(`(?i)^(git::|[a-z][a-z0-9+.-]*://|[^/\s]+@|github\.com[/:])`)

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
		if name, err := filepath.Rel(realPath(dir), path); err == nil && filepath.IsLocal(name) && filepath.Dir(name) != "." && IsManifestName(name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// notingDisk is the file system as kustomize sees it. It notes each file that is read.
type notingDisk struct {
	filesys.FileSystem
	files map[string][sha256.Size]byte
}

func (d notingDisk) ReadFile(path string) ([]byte, error) {
	data, err := d.FileSystem.ReadFile(path)
	if err == nil {
		d.files[path] = sha256.Sum256(data)
	}
	return data, err
}

// buildKustomization builds a folder from local files alone: a step's digest has to
// describe what is applied, and loading a tree must neither fetch nor run anything.
func buildKustomization(dir string) *build {
	b := &build{files: map[string][sha256.Size]byte{}}
	b.text, b.err = kustomize(dir, notingDisk{filesys.MakeFsOnDisk(), b.files})
	return b
}

func kustomize(dir string, disk filesys.FileSystem) (text []byte, err error) {
	defer func() {
		// The library panics on some malformed objects, such as one whose annotations are a list.
		if recover() != nil {
			err = &Problem{Path: kustomizationIn(dir), Text: "kustomize cannot read one of its objects; check their labels and annotations"}
		}
	}()
	if err := checkLocal(dir, map[string]bool{}); err != nil {
		return nil, err
	}
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, dir)
	if err == nil {
		text, err = resources.AsYaml()
	}
	if err != nil {
		return nil, &Problem{Path: kustomizationIn(dir), Text: "kustomize: " + withoutData(err)}
	}
	if len(text) > MaxManifestSize {
		return nil, &Problem{Path: dir, Text: "builds to more than the limit of 64 MiB a manifest step"}
	}
	return text, nil
}

// withoutData cuts kustomize's message where it begins to quote an object or a literal, which may be secret.
func withoutData(err error) string {
	text := err.Error()
	for _, start := range []string{"\n", "{", "map[", "literal source", "env source", "unknown anchor", "cannot decode", "invalid map key", "utf8"} {
		if i := strings.Index(text, start); i >= 0 {
			text = text[:i+len(start)] + " ... (cut, as it may quote a secret; kubectl kustomize shows the rest)"
		}
	}
	return strings.ReplaceAll(text, "\n", "")
}

// checkLocal refuses remote files and plugins in a kustomization and in the bases that it names.
// The library has no switch for remote files.
func checkLocal(dir string, visited map[string]bool) error {
	path := kustomizationIn(dir)
	resolved, err := filepath.EvalSymlinks(dir)
	if path == "" || visited[resolved] {
		return nil
	} else if err != nil {
		return err
	}
	visited[resolved] = true
	text, err := ReadText(path, MaxSettingsSize)
	if err != nil {
		return err
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return &Problem{Path: path, Text: withoutData(err)}
	}
	k.FixKustomization()
	if len(k.Generators)+len(k.Transformers)+len(k.Validators)+len(k.HelmCharts) > 0 {
		return &Problem{Path: path, Text: "generators, transformers, validators and helmCharts are plugins, which are not run; render them into the tree first"}
	}
	for _, name := range namedFiles(&k) {
		if remoteName.MatchString(name) {
			return &Problem{Path: path, Text: fmt.Sprintf("%.80q is remote; copy it into the tree", name)}
		}
		if err := checkLocal(filepath.Join(resolved, name), visited); err != nil {
			return err
		}
	}
	return nil
}

//nolint:staticcheck // Deprecated fields still make kustomize load files.
func namedFiles(k *types.Kustomization) []string {
	names := slices.Concat(k.Resources, k.Components, k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) {
		names = append(names, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge {
		names = append(names, string(patch))
	}
	for _, replacement := range k.Replacements {
		names = append(names, replacement.Path)
	}
	var generators []types.GeneratorArgs
	for _, g := range k.ConfigMapGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range generators {
		names = append(names, g.EnvSources...)
		for _, source := range g.FileSources {
			_, named, _ := strings.Cut(source, "=")
			names = append(names, source, named)
		}
	}
	return names
}
