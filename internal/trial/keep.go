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
func (g *rig) keep(name string, states map[string]*compare.State) (err error) {
	if !g.Keep {
		return nil
	}
	if g.kept == "" {
		if g.kept, err = os.MkdirTemp(filepath.Dir(g.dir), "step-kept-"); err != nil {
			return err
		}
	}
	g.keptCount++
	dir := filepath.Join(g.kept, strconv.Itoa(g.keptCount)+"-"+strings.NewReplacer("/", "-", " ", "-").Replace(name))
	log, unread := io.ReadAll(io.NewSectionReader(g.log, 0, g.logSize()))
	err = errors.Join(unread, os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "log"), []byte(g.shown(string(log))), 0o600))
	for name, state := range states {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(state.String()), 0o600))
	}
	return errors.Join(err, g.copy.Export(filepath.Join(dir, "files")))
}

// runError describes a run that should have succeeded.
func (g *rig) runError(ctx context.Context, what string, f *Failure) error {
	states := map[string]*compare.State{}
	if g.server != nil {
		end, err := g.now(ctx, nil)
		if err != nil {
			return err
		}
		states["failed"] = g.objectsAt(end)
	}
	if err := g.keep(what, states); err != nil {
		return err
	}
	return &RunError{What: what, Failure: g.masked(f), Advice: adviceOnRun(f, g.server != nil)}
}

// masked hides the values of the Secrets that have been seen by now.
func (g *rig) masked(f *Failure) *Failure {
	f.Message = g.shown(f.Message)
	for i := range f.Output {
		f.Output[i] = g.shown(f.Output[i])
	}
	return f
}
