package trial

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/trial/compare"
)

// This file saves what --keep asks for.

// keep makes a folder with the log since the state was last put back, the states by name, and the files that were written.
func (sb *sandbox) keep(name string, states map[string]*compare.State) (err error) {
	if !sb.Keep {
		return nil
	}
	if sb.kept == "" {
		if sb.kept, err = os.MkdirTemp(filepath.Dir(sb.dir), "step-kept-"); err != nil {
			return err
		}
	}
	sb.keptCount++
	dir := filepath.Join(sb.kept, strconv.Itoa(sb.keptCount)+"-"+strings.NewReplacer("/", "-", " ", "-").Replace(name))
	log, unread := io.ReadAll(io.NewSectionReader(sb.log, 0, sb.logSize()))
	err = errors.Join(unread, os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "log"), []byte(sb.shown(string(log))), 0o600))
	for name, state := range states {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(state.String()), 0o600))
	}
	return errors.Join(err, sb.copy.Export(filepath.Join(dir, "files")))
}

// runError describes a run that should have succeeded.
func (sb *sandbox) runError(ctx context.Context, what string, f *Failure) error {
	states := map[string]*compare.State{}
	if sb.server != nil {
		end, err := sb.now(ctx, nil)
		if err != nil {
			return err
		}
		states["failed"] = sb.objectsAt(end)
	}
	if err := sb.keep(what, states); err != nil {
		return err
	}
	return &RunError{What: what, Failure: sb.masked(f), Advice: adviceOnRun(f, sb.server != nil)}
}

// masked hides the values of the Secrets that have been seen by now.
func (sb *sandbox) masked(f *Failure) *Failure {
	f.Message = sb.shown(f.Message)
	for i := range f.Output {
		f.Output[i] = sb.shown(f.Output[i])
	}
	return f
}
