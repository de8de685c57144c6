package steps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/step-upgrade/step/internal/steps/document"
)

// remoteName matches what kustomize would hand to git or to HTTP, even if a local file has that name.
var remoteName = regexp.MustCompile(`(?i)^(git::|[a-z][a-z0-9+.-]*://|[^/\s]+@|github\.com[/:])`)

// checkLocal refuses remote files and plugins in a kustomization and in the bases that it names.
// The library has no switch for remote files.
func checkLocal(dir string, disk *buildDisk, visited map[string]bool) error {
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
	if err := document.CheckAliases(text); err != nil {
		return &Problem{Path: path, Text: err.Error()}
	}
	// The check has to see the names that kustomize will see, so kustomize reads its own file.
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return &Problem{Path: path, Text: withoutData(err)}
	}
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		return &Problem{Path: path, Text: "helmCharts needs a program, and " + noPlugins}
	}
	names := namedFiles(&k)
	for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		more, err := builtinFiles(resolved, entry, disk, visited)
		if _, located := errors.AsType[*Problem](err); err != nil && !located {
			err = &Problem{Path: path, Text: err.Error()}
		}
		if err != nil {
			return err
		}
		names = append(names, more...)
	}
	for _, name := range names {
		if remoteName.MatchString(name) {
			return &Problem{Path: path, Text: fmt.Sprintf("%.80q is remote; copy it into the tree", name)}
		}
		if err := checkLocal(filepath.Join(resolved, name), disk, visited); err != nil {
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

const noPlugins = "only kustomize's built-in generators and transformers are run. Others are plugins, which are not run; render them into the tree first"

// builtinFiles checks that an entry of generators or transformers configures only built-in ones, and lists the files that those name.
func builtinFiles(dir, entry string, disk *buildDisk, visited map[string]bool) ([]string, error) {
	if remoteName.MatchString(entry) {
		return []string{entry}, nil
	}
	text, err := builtinConfig(dir, entry, disk, visited)
	if err != nil {
		return nil, err
	}
	roots, err := document.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("a generator or transformer is %w", err)
	}
	var names []string
	for _, root := range roots {
		var config map[string]yaml.Node
		if err := root.Decode(&config); err != nil {
			return nil, errors.New("a generator or transformer is not valid: " + withoutData(err))
		}
		kind := config["kind"].Value
		if config["apiVersion"].Value != konfig.BuiltinPluginApiVersion || strings.HasPrefix(kind, "Helm") {
			return nil, fmt.Errorf("%.80s: %s", kind, noPlugins)
		}
		for key, value := range config {
			names = append(names, filesIn(key, &value)...)
		}
	}
	return names, nil
}

// builtinConfig gives the configuration that an entry stands for: its own text, a file's, or a kustomization's output.
func builtinConfig(dir, entry string, disk *buildDisk, visited map[string]bool) ([]byte, error) {
	path := filepath.Join(dir, entry)
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(entry, "apiVersion"):
		return []byte(entry), nil
	case err != nil:
		return nil, fmt.Errorf("%.80q is missing; %s", entry, noPlugins)
	case !info.IsDir():
		return disk.ReadFile(path)
	}
	if err := checkLocal(path, disk, visited); err != nil {
		return nil, err
	}
	folder := RealPath(path)
	if disk.building[folder] {
		return nil, fmt.Errorf("%.80q leads back to itself", entry)
	}
	disk.building[folder] = true
	defer delete(disk.building, folder)
	return kustomize(path, disk)
}

// filesIn lists the files that a field of a built-in's configuration names. kustomize reads keys in any letter case.
func filesIn(key string, n *yaml.Node) (names []string) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !slices.Contains([]string{"path", "paths", "files", "env", "envs", "targetfilepath", "replacements", "<<"}, strings.ToLower(key)) {
		return nil
	}
	if n.Kind == yaml.ScalarNode {
		_, named, _ := strings.Cut(n.Value, "=")
		return []string{n.Value, named}
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode {
			names = append(names, filesIn(key, child)...)
		} else if i%2 == 1 {
			names = append(names, filesIn(n.Content[i-1].Value, child)...)
		}
	}
	return names
}
