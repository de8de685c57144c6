package steps

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/step-upgrade/step/internal/steps/document"
)

const (
	maxFolderDepth   = 16
	maxFolderEntries = 10_000
)

// Source is the text of one file of a manifest step.
type Source struct {
	Path  string
	Text  []byte
	Built bool // Text is kustomize's output, so its lines are not the file's
	// Rendered is set for what a chart has rendered. As in Helm, it is YAML whatever its name, and the later of two keys wins.
	Rendered bool
}

// Sources reads a manifest step, and checks that it has the content that it was planned with.
func (s Step) Sources() ([]Source, error) {
	sources, err := s.readSources()
	if err == nil && s.contentOf(sources) != s.content {
		return nil, s.changed()
	}
	return sources, err
}

func (s Step) readSources() ([]Source, error) {
	if s.build != nil {
		return []Source{{Path: s.files[0], Text: s.build.text, Built: true}}, s.build.err
	}
	sources := make([]Source, len(s.files))
	for i, path := range s.files {
		text, err := ReadText(path, MaxManifestSize)
		if err != nil {
			return nil, err
		}
		sources[i] = Source{Path: path, Text: text}
	}
	return sources, nil
}

// contentOf digests the step's own files.
func (s Step) contentOf(sources []Source) Digest {
	if len(sources) > 0 && !sources[0].Built {
		sources = slices.Clone(sources)
		sources[0].Text = s.withoutAnswer(sources[0].Text)
	}
	return digestSources(sources)
}

func digestSources(sources []Source) Digest {
	h := sha256.New()
	for i, source := range sources {
		if i > 0 {
			h.Write([]byte{0})
		}
		h.Write(source.Text)
	}
	return sum(h)
}

// digestOfWork is the digest that the step would have without its options and values.
func (s Step) digestOfWork() (Digest, error) {
	sources, err := s.readSources()
	if err != nil {
		return "", err
	}
	var text []byte
	for line := range bytes.Lines(sources[0].Text) {
		if !optionLine.Match(bytes.TrimSpace(line)) {
			text = append(text, line...)
		}
	}
	sources[0].Text = text
	s.values = valueSet{}
	digest, _, err := s.withInputs(digestSources(sources))
	return digest, err
}

// read fills in a step's kind, options and digest, given the steps before it.
func (l *loader) read(r *Release, s *Step, earlier []Step) {
	sources, lines, read := l.readFiles(s)
	if !read {
		return
	}
	first := s.files[0]
	if s.Options.IfRan != "" {
		s.Options.IfRan = l.resolveEarlier("if-ran", s.Options.IfRan, s, earlier, lines["if-ran"])
	}
	if s.Options.Undoes != "" {
		l.linkPair(s, earlier, lines["undoes"])
	}
	if s.Options.Approve != "" && s.ID.Stage() == Prepare {
		l.problems.Addf(first, lines["approve"], `option "approve" is for migrate/ and apply/, as only a prepared upgrade can be approved`)
	}
	if s.Options.EveryUpgrade && s.ID.Stage() != Migrate {
		l.problems.Addf(first, lines["every-upgrade"], `option "every-upgrade" is for migrations; %s/ already runs in every upgrade`, s.ID.Stage())
	}
	l.checkVerification(r, s, earlier, lines)
	l.readUnlessOff(r, s, earlier, sources, lines)
	l.readAnswer(r, s)
	if s.ID.Stage() == Migrate && (len(lines) > 0 || s.hasInputs()) {
		s.work, _ = s.digestOfWork() // Its faults are reported below. Its content is then used instead.
	}
	l.digest(s, lines)
	// A prepare step may yet write them. They are checked again once it has run.
	if s.ID.Stage() == Prepare || len(earlier) == 0 || earlier[0].ID.Stage() != Prepare {
		l.problems.Add(s.CheckInputs())
	}
}

// readFiles reads a step's own files and its options. It returns the line of each option, and the files of any step but a script.
func (l *loader) readFiles(s *Step) (sources []Source, lines map[string]int, read bool) {
	s.files = []string{s.Path}
	var err error
	if s.Kind == Script {
		s.content, err = DigestFile(s.Path)
	} else {
		sources, err = l.readManifest(s)
	}
	s.Options = Options{Timeout: cmp.Or(l.settings.Timeout, s.Kind.Traits().Timeout), Retries: l.settings.Retries}
	if err != nil {
		l.problems.Add(err)
		return nil, nil, false
	}
	lines = l.options(s.files[0], s.Kind, &s.Options)
	misplaced := "must stand in the folder's first file, " + filepath.Base(s.files[0])
	for _, path := range s.files[1:] {
		for name, line := range l.options(path, s.Kind, new(Options)) {
			l.problems.Addf(path, line, "option %q %s", name, misplaced)
		}
	}
	for _, path := range s.build.manifestsBelow(s.Path) {
		refuseOptions(path, s.Kind, misplaced, &l.problems)
	}
	s.answerLine = lines["rollback"]
	if s.answerLine != 0 {
		s.content, err = s.digestNow()
		l.problems.Add(err)
	}
	return sources, lines, true
}

// findUses notes the values that a step uses, and the files of its chart.
func (l *loader) findUses(r *Release, s *Step, sources []Source, lines map[string]int) {
	if s.Kind == Script {
		l.findScriptValues(r, s, lines["values"])
		return
	}
	l.findPlaceholders(r, s, sources)
	if s.Kind == Helm {
		l.findChartFiles(r, s)
	}
}

// digest adds a step's values and inputs to its content.
func (l *loader) digest(s *Step, lines map[string]int) {
	s.inputsLine = lines["inputs"]
	var err error
	s.unsalted, s.inputs, err = s.withInputs(s.content)
	s.Digest = s.unsalted
	l.problems.Add(err)
}

func (l *loader) options(path string, kind Kind, o *Options) map[string]int {
	f, err := openRegular(path)
	if err != nil {
		l.problems.Add(err)
		return nil
	}
	defer f.Close()
	return parseOptions(path, document.NewReader(io.LimitReader(f, MaxManifestSize)), kind, o, &l.problems)
}

// resolveEarlier finds the step that an option names. It accepts an id, or a bare name of the same stage, in any letter case that leaves no doubt.
func (l *loader) resolveEarlier(option string, want ID, s *Step, earlier []Step, line int) ID {
	if !strings.Contains(string(want), "/") {
		want = ID(s.ID.Stage()) + "/" + want
	}
	var all, alike []ID
	for _, e := range earlier {
		all = append(all, e.ID)
		if strings.EqualFold(string(e.ID), string(want)) {
			alike = append(alike, e.ID)
		}
	}
	switch {
	case slices.Contains(alike, want):
	case len(alike) == 1:
		return alike[0]
	case len(all) == 0:
		l.problems.Addf(s.files[0], line, `option %q: no step runs before this one`, option)
	default:
		l.problems.Addf(s.files[0], line, `option %q: no step %.80q runs before this one%s`, option, want, Suggest(want, all))
	}
	return want
}

func (l *loader) readManifest(s *Step) ([]Source, error) {
	kustomized := false
	if info, err := os.Stat(s.Path); err == nil && info.IsDir() {
		if root := kustomizationIn(s.Path); root != "" {
			s.files = l.kustomizeFiles(root)
			kustomized = true
		} else if s.files, err = l.manifestsIn(s.Path, nil, new(int)); err != nil {
			return nil, err
		} else if len(s.files) == 0 {
			return nil, &Problem{Path: s.Path, Text: "is a folder without manifests"}
		}
	}
	var size int64
	for _, path := range s.files {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	if size > MaxManifestSize {
		return nil, &Problem{Path: s.Path, Text: "is larger than the limit of 64 MiB a manifest step"}
	}
	if kustomized {
		if known := l.builds[s.Path]; known == nil || known.stale() {
			l.builds[s.Path] = buildKustomization(s.Path)
		}
		s.build = l.builds[s.Path]
	}
	sources, err := s.readSources()
	if err != nil {
		return nil, err
	}
	s.content = digestSources(sources)
	if s.files[0] == s.Path {
		s.Kind = kindOfText(sources[0].Text)
		if s.Kind != Manifest {
			s.text = sources[0].Text
		}
	}
	return sources, nil
}

// kustomizeFiles puts the kustomization first, as the place for options, and lists its
// neighbours so that an option written in one of them is noticed.
func (l *loader) kustomizeFiles(root string) []string {
	files := []string{root}
	text, _ := ReadText(root, MaxSettingsSize) // Building it reports any fault.
	for _, e := range l.entries(filepath.Dir(root)) {
		switch {
		case e.folder || e.path == root:
		case IsManifestName(e.name):
			files = append(files, e.path)
		case leadingNumber(e.name) != "" && !strings.Contains(string(text), e.name):
			l.problems.Addf(e.path, 0, "looks like a step, but is in a kustomization that does not name it; move it out")
		}
	}
	return files
}

// manifestsIn lists a folder's manifests, given the folders above it. It counts the entries that it looks at.
func (l *loader) manifestsIn(dir string, above []string, count *int) ([]string, error) {
	entries := l.entries(dir)
	*count += len(entries)
	switch {
	case slices.Contains(above, RealPath(dir)):
		return nil, &Problem{Path: dir, Text: "is a link to a folder that holds it, and so forms a loop"}
	case len(above) > maxFolderDepth:
		return nil, &Problem{Path: dir, Text: "is nested more than 16 folders deep"}
	case *count > maxFolderEntries:
		return nil, &Problem{Path: dir, Text: "takes its step past the limit of 10,000 files and folders"}
	}
	slices.SortFunc(entries, func(a, b entry) int { return compareNames(a.name, b.name) })
	var files []string
	for _, e := range entries {
		switch {
		case e.err != nil:
			l.problems.Add(e.err)
		case e.folder && kustomizationIn(e.path) != "":
			l.problems.Addf(e.path, 0, "has a kustomization, which is built only at the top of a numbered folder")
		case e.folder:
			below, err := l.manifestsIn(e.path, append(slices.Clip(above), RealPath(dir)), count)
			files = append(files, below...)
			if err != nil {
				return nil, err
			}
		case IsManifestName(e.name):
			files = append(files, e.path)
		default:
			l.problems.Addf(e.path, 0, "is in a folder of manifests, but is not .yaml, .yml or .json; move it out, or begin its name with _")
		}
	}
	return files, nil
}

// IsManifestName reports whether a file of this name holds manifests.
func IsManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func printable(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}
