package process

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const presencePrefix = "step-presence-"

// IsPresence reports the name of the file of a [Presence].
func IsPresence(name string) bool { return strings.HasPrefix(name, presencePrefix) }

// Presence is a file that stays locked while the runner, its supervisor or any script
// lives, as they all inherit it. Unlike a pid, it is not reused and means the same in every container.
type Presence struct {
	BootID string
	file   *os.File
}

// NewPresence creates and locks the file.
func NewPresence() (*Presence, error) {
	boot := bootID()
	if boot == "" {
		return nil, errors.New("this machine has no boot id")
	}
	dir, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, presencePrefix+rand.Text())
	if err != nil {
		return nil, err
	}
	p := &Presence{BootID: boot, file: file}
	// Readable by all, so that a colleague on the same machine has the proof too.
	if err := errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), file.Chmod(0o644)); err != nil {
		p.Remove()
		return nil, err
	}
	return p, nil
}

// Path is the file's path.
func (p *Presence) Path() string { return p.file.Name() }

// Remove deletes the file. Call it only once no lock names it, or the proof is lost.
func (p *Presence) Remove() {
	_ = os.Remove(p.Path())
	_ = p.file.Close()
}

// Gone reports whether every process that held a presence is provably gone. A file that
// is missing, or is on another machine, proves nothing.
func Gone(boot, path string) bool {
	if boot == "" || boot != bootID() || !IsPresence(filepath.Base(path)) {
		return false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
}
