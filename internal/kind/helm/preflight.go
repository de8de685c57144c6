package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/steps"
)

// Preflight fetches and renders each step's chart, and checks that against the cluster. Without a cluster, it fetches nothing.
func (d *Driver) Preflight(ctx context.Context, list []driver.Attempt) (findings []steps.Finding, err error) {
	for _, step := range list {
		a, fault := d.begin(step)
		if fault != nil {
			continue // Check has reported it, or only the run will know.
		}
		limited, cancel := step.LimitForecast(ctx)
		check := &preflight{attempt: a}
		check.run(d.About(limited, a.name(), true))
		findings = append(findings, check.findings...)
		err = cmp.Or(err, context.Cause(limited))
		cancel()
	}
	return findings, err
}

// preflight gathers the findings of one step.
type preflight struct {
	*attempt
	findings []steps.Finding
}

var lineBreak = regexp.MustCompile(`\s*\n\s*`)

// add makes one line of an error, as a refusal has one for each finding. It masks first, while a value still has its own line breaks.
func (p *preflight) add(fatal bool, err error) {
	problem := p.problem(err)
	problem.Text = lineBreak.ReplaceAllString(strings.TrimSpace(p.Mask.Message(problem.Text)), " ")
	p.findings = append(p.findings, steps.Finding{Problem: problem, Fatal: fatal})
}

func (p *preflight) wouldFail(err error) {
	if err != nil {
		p.add(false, fmt.Errorf("would fail: %s: %w", p.name(), err))
	}
}

// onAnyCluster matches the faults of rendering that no cluster could change.
var onAnyCluster = regexp.MustCompile(`values don't meet the specifications|parse error at`)

func (p *preflight) run(ctx context.Context) {
	offline := p.cluster == nil
	if !offline {
		p.checkRelease(ctx)
	}
	first := p.isFirstStep()
	if p.spec.Uninstall || (p.spec.Remote() && offline) {
		return
	}
	// With large CRDs, each of these takes a while. Rendering leaves a core free.
	var beside sync.WaitGroup
	earlier := p.inEffect().applied()
	beside.Go(func() { p.objectsIn(earlier) })
	c, next, err := p.forecast(ctx)
	beside.Wait()
	switch {
	case errors.As(err, new(driver.UnknownError)):
	case errors.As(err, new(missingError)) && p.step.FollowsPrepare:
		if offline {
			p.Warnf("%s: %v; prepare has to see to that", p.step.Step.Path, err)
		}
	case errors.As(err, new(renderError)) && offline && c.asksCluster && !onAnyCluster.MatchString(err.Error()):
		p.Warnf("%s: without a cluster, %v", p.step.Step.Path, err)
	case err != nil:
		p.add(true, err)
	default:
		var tooLarge error
		beside.Go(func() { tooLarge = checkFits(next.Release) })
		if !offline {
			p.checkObjects(ctx, c, next)
		}
		beside.Wait()
		p.refuse(tooLarge)
	}
	if c != nil && first {
		p.refuse(p.checkKeepsValues(c))
	}
}

func (p *preflight) refuse(err error) {
	if err != nil {
		p.add(true, fmt.Errorf("%s: %w", p.name(), err))
	}
}

// isFirstStep reports whether the step meets its Helm release as that is now, and not as an earlier step of the command leaves it.
func (p *preflight) isFirstStep() bool {
	if p.firstSteps[p.release()] == "" {
		p.firstSteps[p.release()] = p.step.Step.Path
	}
	return p.firstSteps[p.release()] == p.step.Step.Path
}

func (p *preflight) checkRelease(ctx context.Context) {
	err := p.readHistory(ctx)
	if err == nil {
		err = p.checkNotBusy()
	}
	p.wouldFail(err)
	missing := p.cluster.MissingRights(ctx, kube.Secrets(), p.spec.Namespace, "", "get", "create", "update", "delete")
	if missing != "" && !apierrors.IsForbidden(err) {
		p.wouldFail(errors.New(missing))
	}
	installs := err == nil && p.last() == nil && !p.spec.Uninstall
	if installs && !p.spec.CreateNamespace && !p.step.FollowsChange {
		if live, err := p.cluster.Get(ctx, kube.Namespaces().Key("", p.spec.Namespace)); live == nil && err == nil {
			p.wouldFail(errors.New("its namespace does not exist; add createNamespace: true"))
		}
	}
}

func (p *preflight) checkObjects(ctx context.Context, c *content, next *revision) {
	unowned, err := p.notOurs(ctx, next.objects)
	p.wouldFail(err)
	for _, line := range unowned {
		p.wouldFail(errors.New(line))
	}
	// A hook may well be there to clear the way.
	mayClear := slices.ContainsFunc(p.hookObjects(next.Release, next.pre), runsOnce)
	tryObjects := p.step.FollowsChange && !mayClear && err == nil && len(unowned) == 0
	objects := p.objectPass(apply.Checking, next.Release, p.objectsIn(p.inEffect().applied()))
	objects.First = objects.First && !mayClear
	found := slices.Concat(
		p.crdPass(apply.Checking).Preflight(ctx, c.crds, p.step.FollowsChange),
		p.objectPass(apply.Checking, next.Release, nil).Preflight(ctx, p.hookObjects(next.Release, next.pre, next.post), false),
		objects.Preflight(ctx, next.objects, tryObjects),
	)
	for _, finding := range found {
		p.add(finding.Fatal, finding.Problem)
	}
}
