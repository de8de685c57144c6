package steps

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/version"
)

// Tree is a folder of releases.
type Tree struct {
	Dir      string
	Settings *Settings
	Releases []*Release // oldest first
}

// Release finds a release. It returns nil when the tree has no folder for it.
func (t *Tree) Release(v version.Release) *Release {
	for _, r := range t.Releases {
		if r.Version == v {
			return r
		}
	}
	return nil
}

type loader struct {
	root     string
	settings *Settings
	problems Problems
}

// Load reads the tree in dir. On error, it also returns what could be read.
func Load(dir string, settings *Settings) (*Tree, error) {
	tree := &Tree{Dir: dir, Settings: settings}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return tree, &Problem{Path: dir, Text: "no such folder; name the tree with --dir, or start one with: step init"}
	}
	l := &loader{root: dir, settings: settings}
	var common []Step
	for _, e := range l.entries(dir) {
		v, err := version.Parse(e.name)
		switch {
		case e.err != nil && (err == nil || strings.EqualFold(e.name, "common")):
			l.problems.Add(e.err)
		case !e.folder:
			if settings.Path == "" && !strings.EqualFold(e.name, "setup.yaml") {
				l.nearSettings(e, "step")
			}
			if leadingNumber(e.name) != "" && (IsManifestName(e.name) || strings.HasSuffix(e.name, ".sh")) {
				l.stray(e)
			}
		case strings.EqualFold(e.name, "common"):
			common = append(common, l.stages(e.path)...)
			if path, _ := findFile(e.path, "release"); path != "" {
				l.problems.Addf(path, 0, "is not read; each release needs its own")
			}
		case err != nil:
			if distance(e.name, "common") <= 1 || slices.Contains(Stages(), Stage(e.name)) {
				l.problems.Addf(e.path, 0, "is not read: stages belong in a release's folder, such as v1.1/, or in common/")
			}
		case v != v.Release().First():
			l.problems.Addf(e.path, 0, "names a patch, but one folder serves all patches of a release; move its steps to %s", v.Release())
		case tree.Release(v.Release()) != nil:
			l.problems.Addf(e.path, 0, "names the same release as %s; keep one folder", tree.Release(v.Release()).Dir)
		default:
			tree.Releases = append(tree.Releases, &Release{Version: v.Release(), Name: e.name, Dir: e.path})
		}
	}
	slices.SortFunc(tree.Releases, func(a, b *Release) int { return a.Version.Compare(b.Version) })
	for _, r := range tree.Releases {
		l.release(r, common)
	}
	return tree, l.problems.Err()
}

func (l *loader) release(r *Release, common []Step) {
	r.readSettings(l.settings.Name, &l.problems)
	byID := map[ID]Step{}
	for _, s := range slices.Concat(common, l.stages(r.Dir)) {
		byID[s.ID] = s
	}
	if len(byID) > MaxSteps {
		l.problems.Addf(r.Dir, 0, "has %d steps; the limit is 1,000 a release", len(byID))
		return
	}
	r.Steps = slices.SortedFunc(maps.Values(byID), func(a, b Step) int { return a.ID.Compare(b.ID) })
	for i := range r.Steps {
		l.read(&r.Steps[i], r.Steps[:i])
	}
}

// stages finds the steps below a release's folder, or below common/, without reading them.
func (l *loader) stages(dir string) []Step {
	var found []Step
	folders := map[Stage]string{}
	for _, e := range l.entries(dir) {
		stage := Stage(strings.ToLower(e.name))
		switch near := nearStage(stage); {
		case near == "" && leadingNumber(e.name) != "":
			l.stray(e)
		case near == "":
			l.nearSettings(e, "release")
		case e.err != nil:
			l.problems.Add(e.err)
		case near != stage:
			l.problems.Addf(e.path, 0, "is not a stage; did you mean the folder %q? If not, list it under ignore", near)
		case !e.folder:
			l.problems.Addf(e.path, 0, "must be a folder of steps")
		case folders[stage] != "":
			l.problems.Addf(e.path, 0, "names the same stage as %s; keep one folder", folders[stage])
		default:
			folders[stage] = e.path
			found = append(found, l.stage(stage, e.path)...)
		}
	}
	return found
}

func (l *loader) stray(e entry) {
	l.problems.Addf(e.path, 0, "looks like a step but is in no stage; move it into prepare/, migrate/ or apply/, or list it under ignore")
}

// nearSettings reports a file that was probably meant to be base.yaml.
func (l *loader) nearSettings(e entry, base string) {
	name := strings.ToLower(e.name)
	if !e.folder && name != base+".yaml" && name != base+".yml" && (distance(name, base+".yaml") <= 2 || distance(name, base+".yml") <= 1 || name == base+".yaml.txt") {
		l.problems.Addf(e.path, 0, `is not read; did you mean "%s.yaml"?`, base)
	}
}

// nearStage is the stage that name is, or was probably meant to be.
func nearStage(name Stage) Stage {
	word := strings.TrimLeft(string(name), "0123456789-_. ")
	stems := map[Stage]string{Prepare: "prepar", Migrate: "migrat", Apply: "apply"}
	for _, stage := range Stages() {
		// "app" and "apps" are two edits from "apply", but are names in their own right.
		if strings.HasPrefix(word, stems[stage]) || (distance(word, string(stage)) <= 2 && word != "app" && word != "apps") {
			return stage
		}
	}
	return ""
}

func (l *loader) stage(stage Stage, dir string) []Step {
	var found []Step
	for _, e := range l.entries(dir) {
		s := Step{ID: ID(string(stage) + "/" + e.name), Kind: Script, Path: e.path}
		switch {
		case e.err != nil:
			l.problems.Add(e.err)
		case leadingNumber(e.name) == "":
			l.problems.Addf(e.path, 0, "is not a step, as its name does not begin with a number; rename it (10-%s), or begin it with _ to have it passed over", e.name)
		case !printable(e.name):
			l.problems.Addf(dir, 0, "the name %q holds a control character or is not UTF-8", e.name)
		case slices.ContainsFunc(found, func(o Step) bool { return o.ID == s.ID }):
			l.problems.Addf(e.path, 0, "has the same name as another file, but for how its accents are encoded")
		default:
			if e.folder || IsManifestName(e.name) {
				s.Kind = Manifest
			}
			found = append(found, s)
		}
		if len(found) > MaxSteps {
			l.problems.Addf(dir, 0, "has more than the limit of 1,000 steps a release")
			return nil
		}
	}
	return found
}

type entry struct {
	name   string // in NFC, so that macOS and Linux agree on a step's id
	path   string
	folder bool
	err    error // a link that leads nowhere
}

// entries lists a folder, following links and leaving out what is passed over.
func (l *loader) entries(dir string) []entry {
	all, err := os.ReadDir(dir)
	l.problems.Add(err)
	var kept []entry
	for _, found := range all {
		e := entry{name: norm.NFC.String(found.Name()), path: filepath.Join(dir, found.Name()), folder: found.IsDir()}
		if l.passedOver(e) {
			continue
		}
		if found.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(e.path)
			if e.folder = err == nil && info.IsDir(); err != nil {
				e.err = &Problem{Path: e.path, Text: "is a link that leads nowhere"}
			}
		}
		kept = append(kept, e)
	}
	return kept
}

func (l *loader) passedOver(e entry) bool {
	lower := strings.ToLower(e.name)
	for _, pattern := range []string{".*", "_*", "*.md", "*~", "#*#", "*.bak", "*.orig", "*.rej", "*.sw[op]", "thumbs.db", "desktop.ini"} {
		if matched, _ := path.Match(pattern, lower); matched {
			return true
		}
	}
	// A glob may match the name, or any longer end of the path below the tree.
	relative, _ := filepath.Rel(l.root, e.path)
	parts := strings.Split(norm.NFC.String(relative), "/")
	for _, pattern := range l.settings.Ignore {
		for i := range parts {
			if matched, _ := path.Match(path.Clean(norm.NFC.String(pattern)), path.Join(parts[i:]...)); matched {
				return true
			}
		}
	}
	return false
}
