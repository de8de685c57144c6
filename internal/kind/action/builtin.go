// Package action carries out the built-in actions. Each may be killed after any of its writes, and run again.
package action

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// discoveryLag is how long after a change to a CRD the server may still list its kind as before.
const discoveryLag = 5 * time.Second

// Runner runs one component's actions on one cluster.
type Runner struct {
	*kube.Session
	Settings *steps.Settings
	// Record is the ConfigMap that holds the record. It is zero with a state file.
	Record types.NamespacedName
}

// Request is one action of an upgrade.
type Request struct {
	Action  steps.Action
	Upgrade *checkpoint.Upgrade
	NoWait  bool
	// Repeat is set if the step has been started before.
	Repeat bool
}

// doer is an action of one kind.
type doer interface {
	run(ctx context.Context) error
	// preview writes what run would change.
	preview(ctx context.Context, out io.Writer) error
	// verbs are the rights that it needs on a chosen object.
	verbs() []string
}

// job is what all of them have.
type job struct {
	*Runner
	Request
}

func (r *Runner) doer(request Request) doer {
	j := job{r, request}
	switch action := request.Action.(type) {
	case *steps.Delete:
		return deleter{j, action}
	case *steps.Patch:
		return patcher{j, action}
	case *steps.Scale:
		return scaler{j, action}
	case *steps.Wait:
		return waiter{j, action}
	case *steps.MigrateStorage:
		return migrator{j, action}
	}
	panic(fmt.Sprintf("builtin has no doer for a %T", request.Action))
}

// Run carries an action out.
func (r *Runner) Run(ctx context.Context, request Request) error {
	return r.Mask.Error(r.doer(request).run(ctx))
}

// Preview shows what an action would change in the cluster as it is now.
func (r *Runner) Preview(ctx context.Context, request Request) string {
	var out strings.Builder
	switch err := r.doer(request).preview(r.About(ctx, kube.Ref{}, true), &out); {
	case errors.Is(err, kube.ErrNotServed) || errors.Is(err, errMissing):
		fmt.Fprintf(&out, "cannot be checked yet: %v\n", r.Mask.Error(err))
	case err != nil:
		fmt.Fprintf(&out, "would fail: %v\n", r.Mask.Error(err))
	}
	return out.String()
}

// Finding is what is wrong with an action that has yet to run. It is Fatal if no earlier step can settle it.
type Finding struct {
	Text  string
	Fatal bool
}

// Preflight asks whether an action's kinds are served, or brought by the release, and whether the runner has the rights.
func (r *Runner) Preflight(ctx context.Context, kinds *kube.Kinds, request Request, brought func(steps.KindName) bool) (findings []Finding) {
	found := func(fatal bool, format string, args ...any) {
		findings = append(findings, Finding{r.Mask.Message(fmt.Sprintf(format, args...)), fatal})
	}
	if migration, migrates := request.Action.(*steps.MigrateStorage); migrates {
		if missing := (migrator{job{r, request}, migration}).missingRights(ctx, kinds); missing != "" {
			found(false, "%s", missing)
		}
	}
	_, deletes := request.Action.(*steps.Delete)
	_, scales := request.Action.(*steps.Scale)
	for _, c := range request.Action.Choices() {
		resource, err := kinds.Named(c.Kind)
		switch {
		case err != nil && (brought(c.Kind) || (deletes && errors.Is(err, kube.ErrNotServed))):
		case err != nil:
			// A CRD that an earlier script brings may have a name much like that of another kind.
			found(deletes && errors.As(err, new(*kube.MisnamedError)), "%s: %v", c, err)
		case scales && !resource.HasScale && !brought(c.Kind):
			found(kube.BuiltInGroup(resource.Group), "%s: %v", c, errNotScalable)
		default:
			verbs := append([]string{"get"}, r.doer(request).verbs()...)
			if c.Selector != "" {
				verbs = append(verbs, "list")
			}
			missing := r.MissingRights(ctx, resource, listedIn(c), c.Name, verbs...)
			if pods, _ := kinds.Of(schema.GroupKind{Kind: "Pod"}); missing == "" && scales && !request.NoWait {
				missing = r.MissingRights(ctx, pods, listedIn(c), "", "list")
			}
			if missing != "" {
				found(false, "%s: %s", c, missing)
			}
		}
	}
	return findings
}
