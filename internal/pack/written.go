package pack

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// This file finds what scripts have written into an unpacked tree, so that it is not removed with that.

// modificationTimes has those of the files below a folder. What cannot be read is left out, and so counts as changed.
func modificationTimes(dir string) map[string]time.Time {
	times := map[string]time.Time{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == "__pycache__":
			return fs.SkipDir
		case !entry.IsDir():
			if info, err := entry.Info(); err == nil {
				times[name] = info.ModTime()
			}
		}
		return nil
	})
	return times
}

// KeepIfWritten lists the files that are new or changed since the package was unpacked. If there are any, [Package.Close] leaves the folder.
func (p *Package) KeepIfWritten() (paths []string) {
	if p.unpacked == nil {
		return nil
	}
	for name, modified := range modificationTimes(p.scratch) {
		if !modified.Equal(p.unpacked[name]) {
			paths = append(paths, filepath.Join(p.scratch, name))
		}
	}
	if paths != nil {
		p.scratch = ""
	}
	slices.Sort(paths)
	return paths
}
