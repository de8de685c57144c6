// Package workcopy is the copy of a workspace in which "step test" or a fleet runs scripts. A test also has its HOME and TMPDIR there.
package workcopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/step-upgrade/step/internal/steps"
)

const (
	maxFiles = 200_000
	maxBytes = 2 << 30
	// maxSniffed is the size up to which a file is checked for being a kubeconfig.
	maxSniffed = 1 << 20
)

// Copy has each original below one folder, at its whole path, so that relative paths between originals still hold.
type Copy struct {
	// Workdir is the copy of the caller's working folder.
	Workdir string
	// Start is the copy as it was made.
	Start Snapshot
	// Replaced are the kubeconfigs that the copy does not have, and Unread the files that could not be read.
	Replaced, Unread []string

	dir        string
	originals  []string
	leftOut    []string
	kubeconfig []byte
	size       int64
	known      map[string]knownFile
}

// Make copies the working folder and other paths into dir, each with the whole git checkout that it lies in.
// Every kubeconfig among them is replaced by the given one, if there is one, as a script may name it.
func Make(ctx context.Context, dir, workdir string, others []string, kubeconfig []byte, leftOut ...string) (*Copy, error) {
	c := &Copy{dir: resolved(dir), kubeconfig: kubeconfig, known: map[string]knownFile{}, Start: Snapshot{}}
	for _, path := range append(leftOut, dir) {
		c.leftOut = append(c.leftOut, resolved(path))
	}
	if err := errors.Join(os.MkdirAll(c.blob(""), 0o700), os.MkdirAll(c.top(), 0o700)); err != nil {
		return nil, err
	}
	c.addFolders(c.Home())
	c.addFolders(c.Temp())
	for _, path := range append([]string{workdir}, others...) {
		c.include(checkoutOf(resolved(path)))
	}
	for i := 0; i < len(c.originals); i++ { // Links add more.
		if err := c.read(ctx, c.originals[i]); err != nil {
			return nil, err
		}
	}
	c.Workdir = c.Path(workdir)
	return c, c.Restore(c.Start)
}

func (c *Copy) top() string    { return filepath.Join(c.dir, "run") }
func (c *Copy) mirror() string { return FilesOf(c.dir) }

// FilesOf is where the copy in a folder has its files, each at its whole path.
func FilesOf(dir string) string { return filepath.Join(dir, "run", "files") }

// Home is empty at first.
func (c *Copy) Home() string { return filepath.Join(c.top(), "home") }

// Temp is for TMPDIR.
func (c *Copy) Temp() string { return filepath.Join(c.top(), "tmp") }

// Has reports whether a path of the caller's lies in what was copied.
func (c *Copy) Has(path string) bool {
	path = resolved(path)
	return slices.ContainsFunc(c.originals, func(original string) bool { return steps.IsWithin(path, original) })
}

// Path leads to the copy of a path, or to the path itself if that was not copied.
func (c *Copy) Path(path string) string {
	if c.Has(path) {
		return filepath.Join(c.mirror(), resolved(path))
	}
	return path
}

// AsCallers turns the copy's paths in a text into the caller's.
func (c *Copy) AsCallers(text string) string {
	return strings.NewReplacer(c.Workdir+"/", "", c.mirror(), "").Replace(text)
}

// resolved is an absolute path without links, as far as it exists.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if path == filepath.Dir(path) {
		return path
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

// checkoutOf is the git checkout that has a path, or else the path. One that is the home folder holds dotfiles, and is no workspace.
func checkoutOf(path string) string {
	home, _ := os.UserHomeDir()
	home = resolved(home)
	for dir := path; dir != home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return path
}

func (c *Copy) include(path string) {
	if _, err := os.Stat(path); err == nil && !c.Has(path) {
		c.originals = append(c.originals, path)
	}
}

func (c *Copy) addFolders(path string) {
	for ; steps.IsWithin(path, c.top()) && c.Start[path].mode == 0; path = filepath.Dir(path) {
		c.Start[path] = file{mode: fs.ModeDir | 0o700}
	}
}

func (c *Copy) read(ctx context.Context, original string) error {
	c.addFolders(filepath.Dir(filepath.Join(c.mirror(), original)))
	return filepath.WalkDir(original, func(path string, entry fs.DirEntry, err error) error {
		var f file
		switch {
		case slices.Contains(c.leftOut, path) && err == nil && entry.IsDir():
			return filepath.SkipDir
		case slices.Contains(c.leftOut, path):
			return nil
		case err == nil:
			f, err = c.describe(path, entry)
		}
		switch {
		case errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist):
			c.Unread = append(c.Unread, path)
		case err != nil:
			return err
		case len(c.Start) > maxFiles || c.size > maxBytes:
			return fmt.Errorf("%s is too large to be copied: the limits are 200,000 files and 2 GiB; run this in a fresh clone", original)
		default:
			c.Start[filepath.Join(c.mirror(), path)] = f
		}
		return context.Cause(ctx)
	})
}

func (c *Copy) describe(path string, entry fs.DirEntry) (f file, err error) {
	info, err := entry.Info()
	if err != nil {
		return f, err
	}
	f = file{mode: info.Mode(), modified: info.ModTime()}
	c.size += info.Size()
	switch {
	case f.mode.IsDir():
		f.mode |= 0o700
	case f.mode&fs.ModeSymlink != 0:
		f.content, err = c.link(path)
	case !f.mode.IsRegular() || c.size > maxBytes:
	case info.Size() > maxSniffed:
		f.content, err = c.keepFile(path)
	default:
		var text []byte
		if text, err = os.ReadFile(path); err == nil {
			f.content, err = c.keep(bytes.NewReader(c.redirect(path, text)))
		}
	}
	return f, err
}

// link gives the target for a link's copy. What a link leads to is copied too, or a script would write through it.
// Programs and devices stay where they are.
func (c *Copy) link(path string) (string, error) {
	written, err := os.Readlink(path)
	target := resolved(path)
	if info, missing := os.Stat(target); missing != nil {
		target = written
		if !filepath.IsAbs(target) {
			return written, err
		}
		return filepath.Join(c.mirror(), resolved(target)), err
	} else if info.IsDir() || (info.Mode().IsRegular() && (info.Mode()&0o111 == 0 || isKubeconfigFile(target, info))) {
		c.include(target)
	}
	if direct := filepath.Join(filepath.Dir(path), written); !filepath.IsAbs(written) && c.Has(target) && c.Has(filepath.Dir(direct)) {
		return written, err // Else git would call it changed.
	}
	return c.Path(target), err
}

// redirect changes the files that lead out of the copy: a kubeconfig, and the .git of a linked work tree or a submodule.
func (c *Copy) redirect(path string, text []byte) []byte {
	head := strings.TrimSpace(string(text[:min(len(text), 4096)]))
	if gitDir, linked := strings.CutPrefix(head, "gitdir: "); linked && filepath.Base(path) == ".git" {
		if !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(filepath.Dir(path), gitDir)
		}
		if common, err := os.ReadFile(filepath.Join(gitDir, "commondir")); err == nil {
			c.include(resolved(filepath.Join(gitDir, strings.TrimSpace(string(common)))))
		}
		c.include(resolved(gitDir))
		return []byte("gitdir: " + c.Path(gitDir) + "\n")
	}
	if c.kubeconfig == nil || !isKubeconfig(text) {
		return text
	}
	c.Replaced = append(c.Replaced, path)
	return c.kubeconfig
}

func isKubeconfig(text []byte) bool {
	if !bytes.Contains(text, []byte("clusters")) || !bytes.Contains(text, []byte("contexts")) {
		return false
	}
	config, err := clientcmd.Load(text)
	return err == nil && len(config.Clusters) > 0 && len(config.Contexts) > 0
}

func isKubeconfigFile(path string, info fs.FileInfo) bool {
	if info.Size() > maxSniffed {
		return false
	}
	text, _ := os.ReadFile(path)
	return isKubeconfig(text)
}

// Remove removes a folder, whatever rights scripts have taken from those in it.
func Remove(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
