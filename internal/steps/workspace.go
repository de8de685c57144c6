package steps

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/version"
)

const maxConfigFiles = 500

// Workspace is the state of the local configuration that prepare edits.
type Workspace struct {
	// Files is nil unless the settings declare config or configVersion. Its keys are the same on every machine.
	Files map[string]Digest
	// VersionFile and VersionText are empty unless the settings declare configVersion.
	VersionFile, VersionText string
	// Target is zero when VersionText is no version, such as "any" or a commit hash.
	Target version.Target
	// Warnings name the settings that have no effect here.
	Warnings []string
}

// ReadWorkspace looks at the configuration as it is now.
func (s *Settings) ReadWorkspace() (Workspace, error) {
	var w Workspace
	var problems Problems
	if s.ConfigVersion.File == "" && s.ConfigVersion.Path != "" {
		w.Warnings = append(w.Warnings, s.Path+": configVersion: its file is empty, so no version is checked")
	}
	if s.ConfigVersion.File != "" {
		w.VersionFile = s.resolveConfig(s.ConfigVersion.File)
		text, err := readValue(w.VersionFile, s.ConfigVersion.Path)
		problems.Add(err)
		w.VersionText = text
		w.Target, _ = version.ParseTarget(text)
	}
	if len(s.Config) == 0 && w.VersionFile == "" {
		return w, problems.Err()
	}

	w.Files = map[string]Digest{}
	seen := map[string]bool{}
	add := func(base, name string) {
		path := filepath.Join(s.resolveConfig(base), name)
		absolute, _ := filepath.Abs(path)
		if seen[absolute] {
			return
		}
		seen[absolute] = true
		// An absolute base comes from a variable and differs between machines, so it is no part of the key.
		key := name
		if !filepath.IsAbs(base) {
			key = filepath.Join(base, name)
		}
		key = norm.NFC.String(key)
		for w.Files[key] != "" {
			key += "'"
		}
		var err error
		w.Files[key], err = DigestFile(path)
		problems.Add(err)
	}
	for _, pattern := range s.Config {
		base, rest := doublestar.SplitPattern(filepath.Clean(pattern))
		names, err := doublestar.Glob(os.DirFS(s.resolveConfig(base)), rest, doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
		problems.Add(err)
		if len(seen)+len(names) > maxConfigFiles {
			problems.Addf(s.Path, 0, "config names more than the limit of %d files", maxConfigFiles)
			break
		}
		if len(names) == 0 {
			w.Warnings = append(w.Warnings, fmt.Sprintf("%s: config: %q matches no file; it is relative to the settings, and a folder needs /** after it", s.Path, pattern))
		}
		slices.Sort(names)
		for _, name := range names {
			add(base, name)
		}
	}
	if w.VersionFile != "" {
		add(filepath.Split(s.ConfigVersion.File))
	}
	return w, problems.Err()
}

// readValue finds a dotted path in a YAML or JSON file, and returns the value as it was typed.
func readValue(file, path string) (string, error) {
	n, err := readDocument(file)
	if err != nil {
		return "", err
	}
	for key := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		var entries map[string]yaml.Node
		if n != nil {
			_ = n.Decode(&entries) // What is no mapping has no entries.
		}
		value, found := entries[key]
		if !found {
			return "", &Problem{Path: file, Text: fmt.Sprintf("has no %s, which configVersion names", path)}
		}
		n = &value
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
	}
	if n.Kind != yaml.ScalarNode {
		return "", &Problem{Path: file, Line: n.Line, Text: path + " is not a single value"}
	}
	return strings.TrimSpace(n.Value), nil
}
