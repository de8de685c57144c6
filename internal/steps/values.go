package steps

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file reads the files of values, and merges them for a release.

const (
	maxValuesSize = 8 << 20
	// maxSeparators bounds the nodes of a file before it is parsed, as each takes a hundred times the memory of its text.
	maxSeparators = 500_000
)

// ValuesFile is one file of values.
type ValuesFile struct {
	Path   string
	Values *values.Value // nil if it is empty
	Text   []byte
}

// ReadGivenValues reads a file that the caller names, which may be a pipe.
func ReadGivenValues(path string) (ValuesFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return ValuesFile{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(document.NewReader(f), maxValuesSize+1))
	if err != nil {
		return ValuesFile{}, err
	}
	if len(text) > maxValuesSize {
		return ValuesFile{}, &Problem{Path: path, Text: "is larger than the limit of 8 MiB"}
	}
	// The shell does not say that the command behind a pipe has failed, and the defaults would then stand.
	if info, err := f.Stat(); err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 && len(bytes.TrimSpace(text)) == 0 {
		return ValuesFile{}, &Problem{Path: path, Text: "is a pipe that gave no values; did the command behind it fail?"}
	}
	return parseValues(path, text, values.GivenFromYAML)
}

func readValues(path string) (ValuesFile, error) {
	text, err := ReadText(path, maxValuesSize)
	if err != nil {
		return ValuesFile{}, err
	}
	return parseValues(path, text, values.FromYAML)
}

// checkDensity refuses a file of values that is too much to parse.
func checkDensity(path string, text []byte) error {
	count := 0
	for _, separator := range []string{"\n", ",", "[", "{", "- "} {
		count += bytes.Count(text, []byte(separator))
	}
	if count > maxSeparators {
		return &Problem{Path: path, Text: "is past the limit of 500,000 lines, commas and brackets"}
	}
	return nil
}

func parseValues(path string, text []byte, read func(*yaml.Node) (*values.Value, error)) (ValuesFile, error) {
	file := ValuesFile{Path: path, Text: text}
	if err := checkDensity(path, text); err != nil {
		return file, err
	}
	root, err := document.ParseOne(text)
	if err != nil {
		return file, problemIn(path, err)
	}
	if root == nil {
		return file, nil
	}
	document.Walk(root, keepAsTyped)
	if file.Values, err = read(root); err != nil {
		return file, valuesProblem(path, root, err)
	}
	switch {
	case !file.Values.IsMap():
		return file, &Problem{Path: path, Line: root.Line, Text: `expected "key: value" entries`}
	case file.Values.At("sops", "mac") != nil:
		return file, &Problem{Path: path, Text: "is still encrypted; give it as --values <(sops decrypt FILE)"}
	}
	return file, nil
}

// looksLikeAnID matches what YAML takes for a number, and would then change: 012345 is octal, and 1234e56 a float.
var looksLikeAnID = regexp.MustCompile(`^(0[0-9]+|[0-9]+[eE][0-9]+)$`)

func keepAsTyped(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && looksLikeAnID.MatchString(n.Value) {
		n.SetString(n.Value)
	}
}

// valuesProblem places an error of package values, at the line of a node unless it has its own.
func valuesProblem(path string, n *yaml.Node, err error) *Problem {
	problem := problemIn(path, err)
	problem.Line = cmp.Or(problem.Line, n.Line)
	return problem
}

// valuesPath is one entry of "values". It is expanded late, as validate finds the clusters' names by it.
type valuesPath struct {
	name Template
	in   string // the settings that have it
	line int
}

func valuesPaths(in func() string, field *[]valuesPath) shape {
	return list(func() shape {
		return shape{schema: scalar(nil).schema, read: func(d *decoder, n *yaml.Node) {
			name := strings.TrimSpace(n.Value)
			if n.Kind != yaml.ScalarNode || name == "" {
				d.problems.Addf(d.path, n.Line, `"values" takes the paths of files, such as [values.yaml]; put the values themselves in such a file`)
				return
			}
			*field = append(*field, valuesPath{Template(name), in(), n.Line})
		}}
	}).first(func() { *field = []valuesPath{} })
}

func (p valuesPath) expand(env Lookup) (string, error) {
	name, err := p.name.Expand(env)
	if err != nil {
		return "", &Problem{Path: p.in, Line: p.line, Text: "values: " + err.Error()}
	}
	return relativeTo(p.in, name), nil
}

// chosenBy is the name of the cluster or the context, if the path depends on that.
func (p valuesPath) chosenBy(s *Settings) string {
	for _, variable := range []string{VarCluster, VarContext} {
		if strings.Contains(string(p.name), "${"+variable+"}") {
			name, _ := s.lookup(variable)
			return name
		}
	}
	return ""
}

func (p valuesPath) dependsOnCluster() bool {
	return strings.Contains(string(p.name), "${"+VarCluster+"}") || strings.Contains(string(p.name), "${"+VarContext+"}")
}

// isAbsolute reports an absolute path, which each machine has to have for itself.
func (p valuesPath) isAbsolute(s *Settings) bool {
	name, _ := p.name.Expand(s.lookup) // Reading it reports the fault.
	return filepath.IsAbs(name)
}

// ValuesFor is the cluster's name, if that has chosen one of the release's files of values. Else it is "".
func (r *Release) ValuesFor() string { return r.valuesFor }

// GivenValues is how much the caller has given with --values. It says nothing about what.
type GivenValues struct {
	Files  int `json:"files"`
	Values int `json:"values"`
}

// CountGiven counts the files of --values, and the texts and numbers in them.
func (s *Settings) CountGiven() GivenValues {
	count := GivenValues{Files: len(s.Given)}
	var merged *values.Value
	for _, file := range s.Given {
		if file.Values != nil {
			merged = values.Merge(merged, file.Values)
		}
	}
	for range merged.Leaves(nil) {
		count.Values++
	}
	return count
}

// Lacks reports whether a file is missing that an earlier run had. Files that were merged into one are not.
func (g GivenValues) Lacks(earlier GivenValues) bool {
	return g.Files < earlier.Files && (g.Files == 0 || g.Values < earlier.Values)
}

// ReplacesInManifests reports whether the settings have "values". Without that, a manifest's placeholders are its own text.
func (s *Settings) ReplacesInManifests() bool { return s.values != nil }

// readValues merges a release's defaults, the tree's values and those that the caller gave.
func (l *loader) readValues(r *Release) {
	var files []ValuesFile
	for _, entry := range slices.Concat(r.defaults, l.settings.values) {
		if l.settings.doesWithout(entry) {
			continue
		}
		var file ValuesFile
		path, err := entry.expand(l.settings.lookup)
		if err == nil {
			file, err = readValues(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = &Problem{Path: entry.in, Line: entry.line, Text: "values: " + l.settings.explainMissing(entry, path)}
		}
		l.problems.Add(err)
		files = append(files, file)
		if entry.dependsOnCluster() {
			r.clusterValues = append(r.clusterValues, file)
		}
		if !entry.isAbsolute(l.settings) {
			r.ownValues = append(r.ownValues, path)
		}
		r.valuesFor = cmp.Or(r.valuesFor, entry.chosenBy(l.settings))
		r.valuesUnread = r.valuesUnread || err != nil
	}
	size := 0
	for _, file := range append(files, l.settings.Given...) {
		r.valuesFiles = append(r.valuesFiles, file.Path)
		size += file.Values.Size()
		if size > values.MaxSize && !r.valuesUnread {
			l.problems.Addf(file.Path, 0, "with this file, the release's values pass %s", values.Limit)
			r.valuesUnread = true
		}
		if file.Values != nil && !r.valuesUnread {
			r.values = values.Merge(r.values, file.Values)
			r.chartValues = values.MergeWithNulls(r.chartValues, file.Values)
		}
	}
}

// ValuesJSON is the merged values, as scripts get them. It is nil if they could not be read. A nil release has none.
func (r *Release) ValuesJSON() []byte {
	switch {
	case r == nil:
		return []byte("{}\n")
	case r.valuesUnread:
		return nil
	case r.valuesJSON == nil:
		r.valuesJSON = r.values.JSON()
	}
	return r.valuesJSON
}

var globSign = regexp.MustCompile(`[*?[\\]`)
