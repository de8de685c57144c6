package runner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// This file starts the command of one cluster.

// ProcessName is the name under which the binary is such a command. It then takes its flags from its arguments alone.
const ProcessName = "step-in-fleet"

// firstPipe is the descriptor of the first file that a process gets beyond the standard ones.
const firstPipe = 3

// Launcher has what all clusters' commands share.
type Launcher struct {
	Request plan.Request
	Environ []string
	// Flags gives a cluster's command those that select its tree, its values and its cluster.
	Flags func(c *Command) error
	Logs  *Logs
	// Workspace is nil unless each upgrade needs its own copy.
	Workspace *Workspace
}

// Command is one that is being put together.
type Command struct {
	Context string
	Args    []string
	pipes   [][]byte
	copied  *workcopy.Copy
}

// Add adds a flag, unless its value is empty.
func (c *Command) Add(flag, value string) {
	if value != "" {
		c.Args = append(c.Args, flag+"="+value)
	}
}

// AddPath adds a flag that names a part of the workspace.
func (c *Command) AddPath(flag, path string) {
	if c.copied != nil && filepath.IsAbs(path) {
		path = c.copied.Path(path)
	}
	c.Add(flag, path)
}

// AddFile adds a flag that names a file which is read where it is.
func (c *Command) AddFile(flag, path string) {
	if c.copied != nil && path != "" {
		path = steps.RealPath(path)
	}
	c.Add(flag, path)
}

// AddPipe adds a flag that names a pipe with some content, which so never lies on a disk.
func (c *Command) AddPipe(flag string, content []byte) {
	c.Add(flag, fmt.Sprintf("/dev/fd/%d", firstPipe+len(c.pipes)))
	c.pipes = append(c.pipes, content)
}

// Upgrade runs step upgrade. open is the upgrade that it resumes, or nil.
func (l *Launcher) Upgrade(ctx context.Context, contextName string, open *checkpoint.Upgrade) Ending {
	c := &Command{Context: contextName, Args: l.Request.Args()}
	if l.Workspace == nil {
		return l.logged(ctx, c)
	}
	if err := l.Logs.makeDir(); err != nil {
		return notStarted(err)
	}
	return l.Workspace.inCopy(ctx, c, l.Logs.Dir, open, func() Ending { return l.logged(ctx, c) })
}

// Verify runs step verify.
func (l *Launcher) Verify(ctx context.Context, contextName string) Ending {
	return l.logged(ctx, &Command{Context: contextName, Args: plan.VerifyRequest{}.Args()})
}

// Plan runs step plan.
func (l *Launcher) Plan(ctx context.Context, contextName string) Ending {
	return l.run(ctx, &Command{Context: contextName, Args: append([]string{"plan"}, l.Request.Args()[1:]...)}, nil)
}

func (l *Launcher) logged(ctx context.Context, c *Command) Ending {
	log, err := l.Logs.open(c.Context)
	if err != nil {
		return notStarted(err)
	}
	ending := l.run(ctx, c, log.writer())
	ending.Log = log.file.Name()
	if err := log.close(); err != nil {
		ending.Warnings = append(ending.Warnings, "its log is not whole: "+err.Error())
	}
	return ending
}

func (l *Launcher) run(ctx context.Context, c *Command, log io.Writer) Ending {
	if err := cmp.Or(context.Cause(ctx), l.Flags(c)); err != nil {
		return notStarted(err)
	}
	cmd, err := process.Follower(ProcessName, append(c.Args, "--context="+c.Context, "--output=json")...)
	if err != nil {
		return notStarted(err)
	}
	var result bytes.Buffer
	cmd.Stdout = &result
	cmd.Stderr = log
	cmd.Env = l.Environ
	cmd.WaitDelay = time.Second // A script may leave a process that has its streams.
	if c.copied != nil {
		cmd.Dir = c.copied.Workdir
		cmd.Env = append(slices.Clone(l.Environ), "PWD="+cmd.Dir)
	}
	if err := start(cmd, c.pipes); err != nil {
		return notStarted(err)
	}
	err = process.Follow(ctx, cmd)
	return endingOf(cmd.ProcessState, result.Bytes(), err)
}

func start(cmd *exec.Cmd, pipes [][]byte) error {
	defer func() {
		for _, file := range cmd.ExtraFiles {
			file.Close()
		}
	}()
	for _, content := range pipes {
		out, in, err := os.Pipe()
		if err != nil {
			return err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, out)
		go func() {
			defer in.Close()
			_, _ = in.Write(content) // It fails only if the command has ended without reading it.
		}()
	}
	return cmd.Start()
}
