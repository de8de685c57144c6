package checkout

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
	"github.com/step-upgrade/step/internal/version"
)

// This file finds the files that a script names, so that a change to one of them is noticed.

const (
	maxNamed = 40
	// maxScanned is the size up to which a file is searched for names.
	maxScanned = 1 << 20
)

// Reading is what a script has to do with files.
type Reading struct {
	// Text is that of the script, and of the scripts that it names.
	Text scripttext.Text
	// Files are those that it may read. A folder that has none yet has an empty digest.
	Files map[checkpoint.Watched]steps.Digest
	// Written are those that it plainly writes.
	Written []checkpoint.Watched
}

// Names looks names up in the folders around one release. Any file counts in a release's folder and in common/.
// Elsewhere only those do that git tracks, as another may be a credential. Without a git checkout, the tree's do.
type Names struct {
	release  *steps.Release
	tree     string
	work     string
	listings map[string][]string
	tracked  map[string][]string // by the top of their checkout
}

// NewNames begins a look. It lists each folder once, so a file that a step makes there later does not count.
func NewNames(treeDir string, release *steps.Release) *Names {
	return &Names{
		release:  release,
		tree:     Absolute(treeDir),
		work:     Absolute("."),
		listings: map[string][]string{},
		tracked:  map[string][]string{},
	}
}

// Absolute is a path made absolute, with its links as they are. It is empty if that needs a working folder, and there is none.
func Absolute(path string) string {
	resolved, _ := filepath.Abs(path)
	return resolved
}

// Read finds what a script names, itself or through other scripts.
func (n *Names) Read(ctx context.Context, step steps.Step) Reading {
	reading := Reading{Files: map[checkpoint.Watched]steps.Digest{}}
	for scripts := []string{Absolute(step.Path)}; len(scripts) > 0; scripts = scripts[1:] {
		text := scripttext.Of(forCluster(scriptContent(scripts[0]), n.release.Cluster()))
		reading.Text = append(reading.Text, text...)
		for name, path := range n.resolve(text.Paths(), filepath.Dir(scripts[0])) {
			if _, known := reading.Files[name]; path.Written && !name.IsFolder() {
				reading.Written = append(reading.Written, name)
			} else if !known && len(reading.Files) < maxNamed && n.note(ctx, name, reading.Files) && isScript(n.pathOf(name)) {
				scripts = append(scripts, n.pathOf(name))
			}
		}
	}
	maps.DeleteFunc(reading.Files, func(name checkpoint.Watched, _ steps.Digest) bool { return slices.Contains(reading.Written, name) })
	return reading
}

// note adds a name's digest, if it stands for any file, or for a folder of the release that may get some. It reports a single file.
func (n *Names) note(ctx context.Context, name checkpoint.Watched, files map[checkpoint.Watched]steps.Digest) (single bool) {
	digest := n.digest(ctx, name)
	beforeGlob, _, _ := strings.Cut(n.pathOf(name), "*")
	folder := filepath.Dir(beforeGlob)
	mayFill := name.IsFolder() && steps.IsWithin(folder, Absolute(n.release.Dir)) && !n.holdsSteps(folder)
	if digest != "" || mayFill {
		files[name] = digest
	}
	return digest != "" && !name.IsFolder()
}

// scriptContent is empty for a program or for data.
func scriptContent(path string) []byte {
	content, _ := steps.ReadText(path, maxScanned) // A larger file is no script.
	if bytes.IndexByte(content, 0) >= 0 {
		return nil
	}
	return content
}

var (
	clusterVariable = regexp.MustCompile(`\$STEP_CLUSTER\b|\$\{STEP_CLUSTER(:?[-?][^}]*)?\}`)
	plainName       = regexp.MustCompile(`^[\w.-]+$`)
)

// forCluster puts a cluster's name in a script, so that the files of other clusters do not count as named.
func forCluster(script []byte, name string) []byte {
	if !plainName.MatchString(name) {
		return script
	}
	return clusterVariable.ReplaceAllLiteral(script, []byte(name))
}

func isScript(path string) bool {
	return slices.Contains([]string{"", ".sh", ".bash", ".py", ".rb", ".pl", ".js"}, filepath.Ext(path))
}

// resolve finds what words stand for, from each folder that a script may start a path in.
func (n *Names) resolve(paths []scripttext.Path, beside string) iter.Seq2[checkpoint.Watched, scripttext.Path] {
	own := Absolute(n.release.Dir)
	return func(yield func(checkpoint.Watched, scripttext.Path) bool) {
		for _, dir := range []string{beside, own, n.tree, n.work} {
			for _, path := range paths {
				if !n.mayHave(dir, path.Glob) {
					continue
				}
				full := filepath.Join(dir, path.Glob)
				info, err := os.Stat(full)
				several := strings.ContainsAny(path.Glob, "*?") || (err == nil && info.IsDir())
				// A plain word, such as "config", is too often meant otherwise.
				if several && (n.holdsSteps(full) || (path.Plain && dir != beside && dir != own)) {
					continue
				}
				if !yield(n.nameOf(full, dir == n.work, several), path) {
					return
				}
			}
		}
	}
}

// mayHave spares most words a look at the disk.
func (n *Names) mayHave(dir, glob string) bool {
	if _, listed := n.listings[dir]; !listed {
		entries, _ := os.ReadDir(dir) // What cannot be listed has no names.
		n.listings[dir] = nil
		for _, e := range entries {
			n.listings[dir] = append(n.listings[dir], e.Name())
		}
	}
	first, _, _ := strings.Cut(filepath.Clean(glob), "/")
	_, found := slices.BinarySearch(n.listings[dir], first)
	return found || first == ".." || strings.ContainsAny(first, "*?")
}

// holdsSteps reports a folder that is or holds the tree, a release or a stage. A script names those to go there, and not to read them.
func (n *Names) holdsSteps(dir string) bool {
	return steps.IsWithin(n.tree, dir) || n.isStepsFolder(dir) || n.isStage(dir)
}

func (n *Names) isStepsFolder(dir string) bool {
	if filepath.Dir(dir) != n.tree {
		return false
	}
	_, err := version.Parse(filepath.Base(dir))
	return err == nil || strings.EqualFold(filepath.Base(dir), "common")
}

func (n *Names) isStage(dir string) bool {
	return n.isStepsFolder(filepath.Dir(dir)) && slices.Contains(steps.Stages(), steps.Stage(strings.ToLower(filepath.Base(dir))))
}

func (n *Names) nameOf(path string, fromWork, several bool) checkpoint.Watched {
	base := checkpoint.InTree
	dir := n.tree
	if fromWork && !steps.IsWithin(path, n.tree) {
		base = checkpoint.InWorkDir
		dir = n.work
	}
	relative, _ := filepath.Rel(dir, path) // Both are absolute.
	if several {
		relative += "/"
	}
	return base.Watch(relative)
}

func (n *Names) split(name checkpoint.Watched) (dir, glob string) {
	base, glob := name.Split()
	if base == checkpoint.InWorkDir {
		return n.work, glob
	}
	return n.tree, glob
}

func (n *Names) pathOf(name checkpoint.Watched) string {
	dir, glob := n.split(name)
	return filepath.Join(dir, glob)
}

// Digests looks at named files as they are now. A name that matches no file that counts has an empty digest.
func (n *Names) Digests(ctx context.Context, names []checkpoint.Watched) map[checkpoint.Watched]steps.Digest {
	digests := map[checkpoint.Watched]steps.Digest{}
	for _, name := range names {
		digests[name] = n.digest(ctx, name)
	}
	return digests
}

func (n *Names) digest(ctx context.Context, name checkpoint.Watched) steps.Digest {
	dir, glob := n.split(name)
	return steps.DigestMatches(dir, glob, func(path string) bool {
		isNote := name.IsFolder() && strings.EqualFold(filepath.Ext(path), ".md")
		return !isNote && !n.release.IsGiven(path) && n.counts(ctx, path)
	})
}

func (n *Names) counts(ctx context.Context, path string) bool {
	for inner := path; steps.IsWithin(inner, n.tree) && inner != n.tree; inner = filepath.Dir(inner) {
		stage := filepath.Dir(inner)
		if n.isStage(stage) && steps.ID(strings.ToLower(filepath.Base(stage))+"/"+filepath.Base(inner)).Valid() {
			return false // A step has a digest of its own.
		}
		if n.isStepsFolder(inner) {
			return true
		}
	}
	if packed := n.release.Packed(); packed != nil && steps.IsWithin(path, packed.Root) {
		return true
	}
	top := repositoryOf(filepath.Dir(path))
	if top == "" {
		return steps.IsWithin(path, n.tree) && !steps.IsWithin(n.work, n.tree)
	}
	if _, listed := n.tracked[top]; !listed {
		output, _ := git(ctx, top, "ls-files", "-z") // Without git, no file is known to be tracked.
		n.tracked[top] = slices.Sorted(slices.Values(nulSeparated(output)))
	}
	relative, _ := filepath.Rel(top, steps.RealPath(path))
	_, tracked := slices.BinarySearch(n.tracked[top], relative)
	return tracked
}

// Data digests, for each of the release's migrations, the files that it names.
func (n *Names) Data(ctx context.Context) map[steps.ID]steps.Digest {
	data := map[steps.ID]steps.Digest{}
	for _, step := range n.release.Readable() {
		if step.ID.Stage() == steps.Migrate && step.Kind == steps.Script {
			data[step.ID] = steps.DigestOf(fmt.Sprint(slices.Sorted(maps.Values(n.Read(ctx, step).Files))))
		}
	}
	return data
}
