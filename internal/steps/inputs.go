package steps

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// This file has the files that steps read, beside their own.

const maxInputs = 10_000

var quotedWord = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)

func parseGlobs(text string) ([]string, error) {
	var globs []string
	for _, word := range quotedWord.FindAllString(text, -1) {
		glob := unquote(strings.TrimSuffix(word, ","))
		if glob == "" && word == "," {
			continue
		}
		if glob == "" || !doublestar.ValidatePattern(glob) || filepath.IsAbs(glob) {
			return nil, fmt.Errorf("%.80q is not a glob relative to this file, such as ../values.yaml or ../chart/**", glob)
		}
		globs = append(globs, glob)
	}
	if globs == nil {
		return nil, errors.New("needs at least one glob, such as ../values.yaml")
	}
	return globs, nil
}

// walkFiles visits the regular files at or below path, following links. It passes over hidden
// entries and editors' leftovers, and enters no folder twice.
func walkFiles(path string, entered map[string]bool, visit func(path string, size int64) error) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return visit(path, info.Size())
	case !info.IsDir() || entered[RealPath(path)]:
		return nil
	}
	entered[RealPath(path)] = true
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if IsLitter(e.Name()) {
			continue
		}
		if err := walkFiles(filepath.Join(path, e.Name()), entered, visit); err != nil {
			return err
		}
	}
	return nil
}

// RealPath is a path made absolute, with its links resolved as far as they lead somewhere.
func RealPath(path string) string {
	absolute, _ := filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
		return resolved
	}
	return absolute
}

// inputs is what a step's "inputs" option matches.
type inputs struct {
	files     map[string]string // paths, by their names relative to the step
	unmatched []string
}

func findInputs(dir string, globs []string) (inputs, error) {
	found := inputs{files: map[string]string{}}
	for _, glob := range globs {
		base, pattern := doublestar.SplitPattern(filepath.Clean(glob))
		names := []string{pattern}
		if strings.ContainsAny(pattern, `*?[{\`) {
			var err error
			names, err = doublestar.Glob(os.DirFS(filepath.Join(dir, base)), pattern, doublestar.WithNoFollow(), doublestar.WithNoHidden())
			if err != nil {
				return found, err
			}
			names = slices.DeleteFunc(names, func(name string) bool {
				return IsLitter(filepath.Base(name)) && name != "." && !strings.HasPrefix(filepath.Base(pattern), ".")
			})
		}
		matched := false
		entered := map[string]bool{}
		for _, name := range names {
			err := walkFiles(filepath.Join(dir, base, name), entered, func(path string, _ int64) error {
				relative, _ := filepath.Rel(dir, path)
				matched = true
				found.files[norm.NFC.String(relative)] = path
				if len(found.files) > maxInputs {
					return &Problem{Path: filepath.Join(dir, glob), Text: "takes a step's inputs past the limit of 10,000 files"}
				}
				return nil
			})
			if err != nil {
				return found, err
			}
		}
		if !matched {
			found.unmatched = append(found.unmatched, glob)
		}
	}
	return found, nil
}

func (s Step) hasInputs() bool { return len(s.Options.Inputs)+len(s.chartFiles) > 0 }

// withInputs joins the digest of a step's own content with those of its values and inputs.
func (s Step) withInputs(content Digest) (Digest, inputs, error) {
	if s.UsesValues() {
		content = digestOfAll(map[string]Digest{"": content, "values": s.values.digest})
	}
	if !s.hasInputs() {
		return content, inputs{}, nil
	}
	found, err := findInputs(filepath.Dir(s.files[0]), slices.Concat(s.Options.Inputs, s.chartFiles))
	found.unmatched = slices.DeleteFunc(found.unmatched, func(glob string) bool { return !slices.Contains(s.Options.Inputs, glob) })
	digests := map[string]Digest{"": content}
	for name, path := range found.files {
		// A glob such as * also matches the step, whose name is no part of its digest.
		if err == nil && path != s.Path {
			digests[name], err = DigestFile(path)
		}
	}
	return digestOfAll(digests), found, err
}

func digestOfAll(digests map[string]Digest) Digest {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		h.Write([]byte(name + "\x00" + string(digests[name])))
	}
	return sum(h)
}

// CheckInputs reports the globs of a step's "inputs" that match no file.
func (s Step) CheckInputs() error {
	var problems Problems
	for _, glob := range s.inputs.unmatched {
		problems.Addf(s.files[0], s.inputsLine, `option "inputs": %q matches no file; it is relative to this file`, glob)
	}
	return problems.Err()
}
