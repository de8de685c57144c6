package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// This file gives an upgrade its own copy of the workspace, as prepare edits that for its cluster.

// Workspace is what is copied, beside the working folder.
type Workspace struct {
	Others, LeftOut []string
}

// inCopy keeps the files that the command has written, as one may be a backup.
func (w *Workspace) inCopy(ctx context.Context, c *Command, logs *Logs, run func() Ending) Ending {
	if err := logs.makeDir(); err != nil {
		return notStarted(err)
	}
	dir, err := os.MkdirTemp(logs.Dir, fileName(c.Context)+".files-")
	if err != nil {
		return notStarted(err)
	}
	scratch := filepath.Join(dir, ".copy")
	c.copied, err = workcopy.Make(ctx, scratch, ".", w.Others, nil, append([]string{logs.Dir}, w.LeftOut...)...)
	if err != nil {
		return notStarted(errors.Join(fmt.Errorf("prepare needs a copy of the workspace: %w", err), workcopy.Remove(dir)))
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
		ending.Warnings = append(ending.Warnings, fmt.Sprintf("its copy of the workspace stays in %s: %v", scratch, err))
	}
	if os.Remove(dir) != nil { // It is not empty.
		ending.Edits = dir
	}
	return ending
}
