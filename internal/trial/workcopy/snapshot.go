package workcopy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/step-upgrade/step/internal/steps"
)

// Snapshot is the copy at one moment, by the paths of its files.
type Snapshot map[string]file

// file is a regular file, a folder or a link.
type file struct {
	mode fs.FileMode
	// content is a file's digest, which names its blob, or a link's target.
	content  string
	modified time.Time
}

func (f file) sameAs(o file) bool { return f.mode == o.mode && f.content == o.content }

// stamp changes whenever a file does, so that the others need not be read again.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func stampOf(path string) (stamp, error) {
	var info unix.Stat_t
	err := unix.Lstat(path, &info)
	return stamp{info.Ino, info.Size, info.Ctim}, err
}

type knownFile struct {
	stamp
	digest string
}

func (c *Copy) blob(digest string) string { return filepath.Join(c.dir, "blobs", digest) }

// keep stores content under its digest.
func (c *Copy) keep(content io.Reader) (digest string, err error) {
	blob, err := os.Create(c.blob("new"))
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(blob, sum), content)
	digest = hex.EncodeToString(sum.Sum(nil))
	err = errors.Join(err, blob.Close())
	if err != nil {
		return "", err
	}
	return digest, os.Rename(blob.Name(), c.blob(digest))
}

func (c *Copy) keepFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return c.keep(f)
}

func (c *Copy) digest(path string) (string, error) {
	now, err := stampOf(path)
	if known, seen := c.known[path]; err != nil || (seen && known.stamp == now) {
		return known.digest, err
	}
	digest, err := c.keepFile(path)
	if err == nil {
		c.known[path] = knownFile{now, digest}
	}
	return digest, err
}

// Snapshot takes one. No script may be running.
func (c *Copy) Snapshot() (Snapshot, error) {
	s := Snapshot{}
	return s, filepath.WalkDir(c.top(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		f := file{mode: info.Mode(), modified: info.ModTime()}
		switch {
		case f.mode.IsDir() && f.mode&0o700 != 0o700:
			f.mode |= 0o700 // Else it could be neither read nor emptied.
			err = os.Chmod(path, f.mode)
		case f.mode.IsRegular():
			f.content, err = c.digest(path)
		case f.mode&fs.ModeSymlink != 0:
			f.content, err = os.Readlink(path)
		}
		s[path] = f
		return err
	})
}

// Restore puts a snapshot back.
func (c *Copy) Restore(to Snapshot) error { return c.restore(to, func(string) bool { return true }) }

// RestoreMachine puts back only HOME and TMPDIR, but for the files whose names are spared.
func (c *Copy) RestoreMachine(to Snapshot, spared func(name string) bool) error {
	return c.restore(to, func(path string) bool { return !steps.IsWithin(path, c.mirror()) && !spared(filepath.Base(path)) })
}

func (c *Copy) restore(to Snapshot, chosen func(path string) bool) error {
	now, err := c.Snapshot()
	if err != nil {
		return err
	}
	for path, f := range now {
		if want, stays := to[path]; chosen(path) && (!stays || (!f.sameAs(want) && (!f.mode.IsDir() || !want.mode.IsDir()))) {
			delete(now, path)
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(to)) {
		if have, there := now[path]; err == nil && chosen(path) && (!there || !have.sameAs(to[path])) {
			err = c.write(path, to[path])
		}
	}
	return err
}

func (c *Copy) write(path string, f file) error {
	switch {
	case f.mode.IsDir():
		return errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, f.mode))
	case f.mode&fs.ModeSymlink != 0:
		return os.Symlink(f.content, path)
	case !f.mode.IsRegular():
		return nil // A socket or a pipe is of no use without its process.
	}
	blob, err := os.Open(c.blob(f.content))
	if err != nil {
		return err
	}
	defer blob.Close()
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, blob)
	if err := errors.Join(err, out.Chmod(f.mode), out.Close(), os.Chtimes(path, f.modified, f.modified)); err != nil {
		return err
	}
	now, err := stampOf(path)
	c.known[path] = knownFile{now, f.content}
	return err
}

// Change is a file of the workspace that is not as it was.
type Change struct {
	// Name is relative to the working folder.
	Name    string
	Deleted bool
	Mode    fs.FileMode
	// Content is the target of a link, or the digest of a file that is too large to be compared line by line.
	Content string
}

// Changes lists how the workspace differs from the caller's. It leaves out HOME, TMPDIR, folders, and git's own files.
func (c *Copy) Changes(now Snapshot) (changes []Change, err error) {
	const maxText = 1 << 20
	either := maps.Clone(c.Start)
	maps.Copy(either, now)
	for path, f := range either {
		_, exists := now[path]
		if before, was := c.Start[path]; (was && exists && f.sameAs(before)) || f.mode.IsDir() || !c.inWorkspace(path) {
			continue
		}
		change := Change{Deleted: !exists}
		if change.Name, err = filepath.Rel(c.Workdir, path); err != nil {
			return nil, err
		}
		if exists {
			change.Mode = f.mode
			change.Content = f.content
		}
		if info, missing := os.Stat(c.blob(f.content)); exists && f.mode.IsRegular() && missing == nil && info.Size() <= maxText {
			text, err := os.ReadFile(c.blob(f.content))
			change.Content = string(text)
			if err != nil {
				return nil, err
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Export copies the files of the workspace that are not as they were into a folder, each at the whole path that the caller knows it by.
func (c *Copy) Export(dir string) error {
	now, err := c.Snapshot()
	for path, f := range now {
		if err == nil && f.mode.IsRegular() && !f.sameAs(c.Start[path]) && c.inWorkspace(path) {
			target := filepath.Join(dir, strings.TrimPrefix(path, c.mirror()))
			err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), c.write(target, f))
		}
	}
	return err
}

// Import adds those files of an export that were written since some time, and that the copy lacks. A folder that is gone has none.
func (c *Copy) Import(dir string, since time.Time) error {
	const coarseClock = 50 * time.Millisecond // Files get their times from a clock that lags.
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		original := strings.TrimPrefix(path, dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case !entry.Type().IsRegular() || !c.Has(original) || !c.inWorkspace(c.Path(original)):
			return nil
		}
		info, err := entry.Info()
		if _, missing := os.Lstat(c.Path(original)); err != nil || missing == nil || info.ModTime().Before(since.Add(-coarseClock)) {
			return err
		}
		digest, err := c.keepFile(path)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(c.Path(original)), 0o700)
		}
		if err != nil {
			return err
		}
		return c.write(c.Path(original), file{mode: info.Mode(), content: digest, modified: info.ModTime()})
	})
}

func (c *Copy) inWorkspace(path string) bool {
	return steps.IsWithin(path, c.mirror()) && !strings.Contains(strings.TrimPrefix(path, c.mirror()), "/.git/")
}

// Differ reports whether the workspace is not the same in two snapshots.
func (c *Copy) Differ(a, b Snapshot) bool {
	for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
		before, was := a[path]
		after, is := b[path]
		if c.inWorkspace(path) && (was != is || !before.sameAs(after)) {
			return true
		}
	}
	return false
}
