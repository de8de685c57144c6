package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// This file gives an upgrade its own copy of the workspace, as prepare edits that for its cluster.

// copyFolder has the copy, in the folder of one run. It is still there if the runner was killed.
const copyFolder = ".copy"

// Workspace is what is copied, beside the working folder.
type Workspace struct {
	Others, LeftOut []string
	// Saved has a folder for each context, and in that one for each run that has written files.
	Saved string
}

// inCopy saves the files that the command has written. One may be a backup, or be needed by a resume.
func (w *Workspace) inCopy(ctx context.Context, c *Command, logs string, open *checkpoint.Upgrade, run func() Ending) Ending {
	runs := filepath.Join(w.Saved, "context-"+fileName(c.Context))
	if err := os.MkdirAll(runs, 0o700); err != nil {
		return notStarted(err)
	}
	earlier, err := os.ReadDir(runs)
	if err != nil {
		return notStarted(err)
	}
	dir, err := os.MkdirTemp(runs, time.Now().UTC().Format("20060102-150405.000-"))
	if err != nil {
		return notStarted(err)
	}
	scratch := filepath.Join(dir, copyFolder)
	c.copied, err = workcopy.Make(ctx, scratch, ".", w.Others, nil, append([]string{logs, w.Saved}, w.LeftOut...)...)
	for _, entry := range slices.Backward(earlier) {
		if err == nil && open != nil {
			err = bringBack(c.copied, filepath.Join(runs, entry.Name()), open.Opened)
		}
	}
	if err != nil {
		return notStarted(errors.Join(fmt.Errorf("prepare needs a copy of the checkout: %w", err), workcopy.Remove(dir)))
	}

	ending := run()
	ending.Why = c.copied.AsCallers(ending.Why)
	for _, lines := range [][]string{ending.Details, ending.Commands} {
		for i, line := range lines {
			lines[i] = c.copied.AsCallers(line)
		}
	}
	err = c.copied.Export(dir)
	if err == nil {
		err = workcopy.Remove(scratch)
	}
	if err != nil {
		ending.Warnings = append(ending.Warnings, fmt.Sprintf("its copy of the checkout stays in %s: %v", scratch, err))
	}
	if os.Remove(dir) != nil { // It is not empty.
		ending.Edits = dir
	}
	return ending
}

// bringBack adds the files that an earlier run of the open upgrade has made.
func bringBack(copied *workcopy.Copy, dir string, opened time.Time) error {
	return errors.Join(copied.Import(dir, opened), copied.Import(workcopy.FilesOf(filepath.Join(dir, copyFolder)), opened))
}
