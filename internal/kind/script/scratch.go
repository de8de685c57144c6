package script

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// The files that the runner gives to each script.
const (
	outputsFile    = "outputs"
	valuesFile     = "values.json"
	kubeconfigFile = "kubeconfig"
)

// scratch is the private folder with those files.
type scratch string

func newScratch() (scratch, error) {
	dir, err := os.MkdirTemp(absolute(os.TempDir()), "step-run-")
	if err != nil {
		return "", fmt.Errorf("scripts need a temporary folder; point TMPDIR at a writable one: %w", err)
	}
	return scratch(dir), nil
}

func (s scratch) path(name string) string { return filepath.Join(string(s), name) }

// reset leaves just these files in the folder, whatever an earlier script did to it. A script must
// find the same in a first run as on a resume, where the earlier ones do not run.
func (s scratch) reset(files map[string][]byte) error {
	if err := s.restore(); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(s))
	intact := map[string]bool{}
	for _, entry := range entries {
		content, wanted := files[entry.Name()]
		intact[entry.Name()] = wanted && holds(s.path(entry.Name()), content)
		if !intact[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(s.path(entry.Name())))
		}
	}
	for name, content := range files {
		if err == nil && !intact[name] {
			err = os.WriteFile(s.path(name), content, 0o600)
		}
	}
	return err
}

// restore makes the folder again if it is gone. Its name is no secret by then, so one that another user has made is refused.
func (s scratch) restore() error {
	info, err := os.Lstat(string(s))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.Join(os.MkdirAll(filepath.Dir(string(s)), 0o700), os.Mkdir(string(s), 0o700))
	case err != nil:
		return err
	case !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s is no longer the runner's own folder", s)
	case info.Mode().Perm() != 0o700:
		return os.Chmod(string(s), 0o700)
	}
	return nil
}

func holds(path string, content []byte) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode() != 0o600 || info.Size() != int64(len(content)) {
		return false
	}
	if len(content) == 0 {
		return true
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, content)
}

func (s scratch) readOutputs() (checkpoint.Outputs, error) {
	// Without blocking, in case the script has left a pipe there.
	f, err := os.OpenFile(s.path(outputsFile), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, checkpoint.MaxStepOutputs+1))
	if err != nil {
		return nil, err
	}
	return checkpoint.ParseOutputs(string(text))
}
