package steps

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// loader reads one part of a tree, and gathers the faults of that part.
type loader struct {
	root     string
	settings *Settings
	builds   map[string]*build // kustomizations by folder, so that releases share those of common/
	ignored  map[string]bool   // the globs of "ignore" that have matched
	problems Problems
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
			e.folder = err == nil && info.IsDir()
			if err != nil {
				e.err = &Problem{Path: e.path, Text: "is a link that leads nowhere"}
			}
		}
		kept = append(kept, e)
	}
	return kept
}

func (l *loader) passedOver(e entry) bool {
	if IsLitter(e.name) || strings.HasPrefix(e.name, "_") || strings.EqualFold(path.Ext(e.name), ".md") {
		return true
	}
	// A glob may match the name, or any longer end of the path below the tree.
	relative, _ := filepath.Rel(l.root, e.path)
	parts := strings.Split(norm.NFC.String(relative), "/")
	for _, pattern := range l.settings.Ignore {
		for i := range parts {
			if matched, _ := path.Match(path.Clean(norm.NFC.String(pattern)), path.Join(parts[i:]...)); matched {
				l.ignored[pattern] = true
				return true
			}
		}
	}
	return false
}

// IsLitter recognises hidden files, and what editors and file managers leave behind.
func IsLitter(name string) bool {
	for _, pattern := range []string{".*", "*~", "#*#", "*.bak", "*.orig", "*.rej", "*.sw[op]", "thumbs.db", "desktop.ini"} {
		if matched, _ := path.Match(pattern, strings.ToLower(name)); matched {
			return true
		}
	}
	return false
}
