package checkout

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
)

// This file finds the files that a script needs beside it, wherever its tree is carried. Unlike [Names.Read], it gives the same in and out of git.

// Carried is what a script names, itself or through other scripts.
type Carried struct {
	// Files are found from the script's own folder, from its release's, or from the tree's.
	Files []string
	// Patterns are paths that depend on the cluster's name. They have a [steps.ClusterHole].
	Patterns []string
	// FromWork are found only from the working folder. Bare ones are named without a variable.
	FromWork, Bare []string
}

var changesFolder = regexp.MustCompile(`(^|[\s;&(])(cd|pushd)\s`)

// Carry reads a script or a hook.
func (n *Names) Carry(script string) (carried Carried) {
	for scripts := []string{Absolute(script)}; len(scripts) > 0; scripts = scripts[1:] {
		text := scripttext.Of(forCluster(scriptContent(scripts[0]), steps.ClusterHole))
		moves := slices.ContainsFunc(text, changesFolder.MatchString)
		for _, path := range text.Paths() {
			if path.Written {
				continue
			}
			var files []string
			if path.Anchored || moves {
				files = n.carryFrom(filepath.Dir(scripts[0]), path, &carried)
			}
			for _, file := range files {
				if !slices.Contains(carried.Files, file) && isScript(file) {
					scripts = append(scripts, file)
				}
				carried.Files = append(carried.Files, file)
			}
			if files == nil && !path.Plain {
				carried.addFromWork(n.matches(n.work, path), path)
			}
		}
	}
	return carried
}

func (c *Carried) addFromWork(files []string, path scripttext.Path) {
	switch {
	case strings.HasPrefix(path.Glob, "*"):
	case path.Anchored:
		c.FromWork = append(c.FromWork, files...)
	default:
		c.Bare = append(c.Bare, files...)
	}
}

// carryFrom cannot tell which folder a variable stands for. It takes what lies outside the tree only if nothing in the tree fits.
func (n *Names) carryFrom(beside string, path scripttext.Path, carried *Carried) []string {
	dirs := []string{beside, Absolute(n.release.Dir)}
	if !strings.HasPrefix(path.Glob, "*") && !strings.HasPrefix(path.Glob, "..") {
		dirs = append(dirs, n.tree)
	}
	var inside, outside []string
	for _, dir := range dirs {
		if strings.Contains(path.Glob, steps.ClusterHole) {
			carried.Patterns = append(carried.Patterns, filepath.Join(dir, path.Glob))
		}
		for _, file := range n.matches(dir, path) {
			if steps.IsWithin(file, n.tree) {
				inside = append(inside, file)
			} else {
				outside = append(outside, file)
			}
		}
	}
	if inside != nil {
		return inside
	}
	return outside
}

func (n *Names) matches(dir string, path scripttext.Path) []string {
	glob := strings.ReplaceAll(path.Glob, steps.ClusterHole, "*")
	if !n.mayHave(dir, glob) || n.holdsSteps(filepath.Join(dir, glob)) {
		return nil
	}
	files, _ := steps.Matches(dir, glob) // A word that is no glob, or matches too much, names no files.
	return files
}
