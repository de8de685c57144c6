package renderer

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/process"
)

// This file is the parent's end.

// ChartError is a chart that Helm refuses to render, in Helm's own words.
type ChartError struct{ Text string }

func (e *ChartError) Error() string { return e.Text }

// Renderer keeps one child for all of a command's charts, as starting one takes longer than most charts do. It renders one at a time.
type Renderer struct {
	// Warnings gets each line that Helm's library logs.
	Warnings io.Writer

	child *child // nil until it is needed, and after a failure
	kept  map[requestDigest]rendering
}

// Render makes a revision, without storing it. cluster answers the chart's lookups, and may be nil.
func (r *Renderer) Render(ctx context.Context, request Request, cluster *rest.Config) (*release.Release, error) {
	request.Lookups = cluster != nil
	digest, err := digestOf(request)
	if err != nil {
		return nil, err
	}
	if made := r.take(digest); made != nil {
		return made, nil
	}
	if r.child == nil {
		started, err := start()
		if err != nil {
			return nil, fmt.Errorf("cannot start the process that renders charts: %w", err)
		}
		r.child = started
	}
	stop := context.AfterFunc(ctx, r.child.kill)
	stopWatching := r.child.watchMemory(request.Limits)
	made, lookups, err := r.converse(ctx, request, cluster)
	if stopWatching() {
		err = request.Limits.outOfMemory()
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	if lookups == 0 && request.Lookups {
		r.keep(digest, made)
	}
	return made, nil
}

// Close ends the child, if there is one.
func (r *Renderer) Close() {
	if r.child != nil {
		r.child.end()
		r.child = nil
	}
}

func (r *Renderer) converse(ctx context.Context, request Request, cluster *rest.Config) (made *release.Release, lookups int, err error) {
	if err := r.child.in.Encode(request); err != nil {
		return nil, lookups, r.child.whyLost(request.Limits)
	}
	for {
		var m message
		if err := r.child.out.Decode(&m); err != nil {
			return nil, lookups, r.child.whyLost(request.Limits)
		}
		var err error
		switch {
		case m.Warning != "":
			_, err = io.WriteString(r.Warnings, m.Warning)
		case m.Lookup != "" && lookups == request.Limits.Lookups:
			err = exceededf("%d lookups", lookups)
		case m.Lookup != "":
			lookups++
			err = r.answer(ctx, cluster, m.Lookup)
		case m.Exceeded != nil:
			err = m.Exceeded
		case m.Release == nil:
			err = &ChartError{Text: m.Failure}
		default:
			made = new(release.Release)
			return made, lookups, json.Unmarshal(m.Release, made)
		}
		if err != nil {
			return nil, lookups, err
		}
	}
}

func (r *Renderer) answer(ctx context.Context, cluster *rest.Config, path string) error {
	got, err := lookUp(ctx, cluster, path)
	if err != nil {
		return fmt.Errorf("the chart cannot look up %s: %w", path, err)
	}
	return r.child.in.Encode(got)
}

type child struct {
	cmd    *exec.Cmd
	in     *gob.Encoder
	out    *gob.Decoder
	stderr bytes.Buffer
}

func start() (*child, error) {
	cmd, err := process.Self(ProcessName)
	if err != nil {
		return nil, err
	}
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	c := &child{cmd: cmd, in: gob.NewEncoder(in), out: gob.NewDecoder(out)}
	cmd.Stderr = &c.stderr
	return c, cmd.Start()
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // It fails only if the process has ended.
}

func (c *child) end() {
	c.kill()
	_ = c.cmd.Wait() // Whoever cares how it has ended reads ProcessState.
}

// watchMemory kills a child that outgrows its limit. The child's own watch stands still while its garbage collector
// waits for a large copy to end. stop reports whether the child was killed.
func (c *child) watchMemory(limits Limits) (stop func() (killed bool)) {
	done := make(chan struct{})
	killed := make(chan bool, 1)
	go func() {
		defer close(killed)
		ticker := time.NewTicker(watchEvery)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			if bytes, known := process.Resident(c.cmd.Process.Pid); known && bytes>>20 > limits.MemoryMiB+programMiB {
				c.kill()
				killed <- true
				return
			}
		}
	}()
	return func() bool {
		close(done)
		return <-killed
	}
}

var ranOut = regexp.MustCompile(`out of memory|cannot allocate memory|stack overflow|pthread_create failed`)

// whyLost explains a child that has gone without a word. One allocation can be too large for the watch to see it first.
func (c *child) whyLost(limits Limits) error {
	c.end()
	if ranOut.Match(c.stderr.Bytes()) {
		return limits.outOfMemory()
	}
	said, _, _ := strings.Cut(c.stderr.String(), "\n")
	if said == "" {
		said = fmt.Sprintf("it may have had less memory than its limit of %d MiB", limits.MemoryMiB)
	}
	return fmt.Errorf("the process that renders the chart has ended (%s): %s", c.cmd.ProcessState, said)
}
