package driver

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/progress"
)

// previewTimeout bounds the preview of one step, which has no lock whose loss would end it.
const previewTimeout = 2 * time.Minute

// connection is what the drivers share that talk to the cluster themselves.
type connection struct {
	Options
	mask    *mask.Masker
	library *manifest.Library
	lease   atomic.Pointer[lock.Lease] // nil until it is bound

	// These are nil until it has connected.
	session *kube.Session
	applier *manifest.Applier
	keeper  *inventory.Keeper
}

func newConnection(o Options) *connection {
	mask := mask.New()
	return &connection{Options: o, mask: mask, library: manifest.NewLibrary(o.Settings, mask)}
}

func (c *connection) Bind(lease *lock.Lease) error {
	c.lease.Store(lease)
	return c.connect()
}

// connect sends nothing. Its client checks the lease before each request, so that a runner that wakes from being frozen sends none.
func (c *connection) connect() error {
	if c.Cluster == nil || c.session != nil {
		return nil
	}
	client, err := kube.NewClient(c.Cluster.Config, &http.Client{Transport: cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if lease := c.lease.Load(); lease != nil && lease.Err() != nil {
			return nil, lease.Err()
		}
		return c.Cluster.HTTP.Transport.RoundTrip(r)
	})})
	if err != nil {
		return err
	}
	c.session = &kube.Session{
		Client: client, Notices: kube.NewNotices(c.Progress, c.mask), Manager: kube.ManagerPrefix + string(c.Settings.Name), KeepLog: c.Settings.KeepLog, Now: c.Cluster.Now,
	}
	c.applier = manifest.NewApplier(c.library, c.session)
	c.keeper = &inventory.Keeper{Session: c.session, Settings: c.Settings, Applier: c.applier, Store: inventory.Files{StateFile: c.StateFile, Name: c.Settings.Name}}
	if c.StateFile == "" {
		c.keeper.Store = inventory.ConfigMaps{API: client.Core("configmaps", c.Record.Namespace), Name: c.Settings.Name, Labels: c.Settings.Labels}
	}
	return nil
}

func withinPreviewTimeout(ctx context.Context, a Attempt) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, previewTimeout, &cluster.Error{Doing: "read the objects of " + string(a.Step.ID), Cause: context.DeadlineExceeded})
}

// showLastLines shows what the containers behind a failure said last, and keeps that if the settings ask for it.
func (c *connection) showLastLines(ctx context.Context, a Attempt, containers []kube.LastLines, result *Result) {
	var kept []byte
	for _, last := range containers {
		pod, lines := c.mask.Message(last.Pod), strings.Split(strings.TrimSuffix(last.Text, "\n"), "\n")
		for _, line := range lines {
			c.Progress.Emit(progress.ContainerLine{Pod: pod, Container: last.Container, Text: line})
		}
		kept = fmt.Appendf(kept, "pod %s, container %s:\n%s\n", pod, last.Container, strings.Join(lines[max(0, len(lines)-c.Settings.KeepLog):], "\n"))
	}
	switch {
	case c.Settings.KeepLog == 0 || a.Upgrade == nil:
	case kept == nil:
		result.LogError = "no container of the step had lines that could be read"
	default:
		c.keepLog(ctx, c.lease.Load(), a.Step.ID, kept, result)
	}
}
