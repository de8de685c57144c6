package kind

import (
	"github.com/hashicorp/go-multierror"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// This file masks all that the drivers hand back. Their log lines are masked by their sink.

// maxLogBytes is how much of one container's lines is shown.
const maxLogBytes = 64 << 10

func (s *Set) masked(text string) string { return s.env.Mask.Message(text) }

func (s *Set) maskedAll(texts []string) []string {
	for i, text := range texts {
		texts[i] = s.masked(text)
	}
	return texts
}

// maskedError keeps the faults in users' files apart, each with its place.
func (s *Set) maskedError(err error) error {
	switch err := err.(type) { //nolint:errorlint // What is wrapped keeps the words around it.
	case *steps.Problem:
		return s.maskedProblem(err)
	case *multierror.Error:
		var problems steps.Problems
		for _, one := range err.Errors {
			problems.Add(s.maskedError(one))
		}
		return problems.Err()
	}
	return s.env.Mask.Error(err)
}

func (s *Set) maskedProblem(p *steps.Problem) *steps.Problem {
	defer s.env.Mask.Enter(s.stepAt(p.Path))()
	return &steps.Problem{Path: p.Path, Line: p.Line, Text: s.masked(p.Text), About: p.About}
}

func (s *Set) maskedFindings(findings []steps.Finding) []steps.Finding {
	for i := range findings {
		findings[i].Problem = s.maskedProblem(findings[i].Problem)
	}
	return findings
}

func (s *Set) maskedResult(r driver.Result) driver.Result {
	r.Failure = s.env.Mask.Error(r.Failure)
	r.LogError = s.masked(r.LogError)
	r.Helm.Namespace = s.masked(r.Helm.Namespace)
	r.Helm.Release = s.masked(r.Helm.Release)
	r.Changes = s.maskedHistory(r.Changes)
	for i := range r.Renewals {
		r.Renewals[i].Object = s.masked(r.Renewals[i].Object)
	}
	return r
}

// maskedHistory is for changes that go into the record, where not even a name may show a Secret's value.
func (s *Set) maskedHistory(changes []change.Change) []change.Change {
	for i := range changes {
		changes[i].Object.Namespace = s.masked(changes[i].Object.Namespace)
		changes[i].Object.Name = s.masked(changes[i].Object.Name)
	}
	return s.maskedPreview(changes, false)
}

// maskedPreview turns the forms of each object into a diff.
func (s *Set) maskedPreview(changes []change.Change, showSecrets bool) []change.Change {
	diff := s.env.Mask.Diff
	if showSecrets {
		diff = mask.PlainDiff
	}
	for i, c := range changes {
		c.Reason = s.masked(c.Reason)
		if c.Object.Kind == kube.Definitions().Kind {
			c.Diff = diff(crd.WithoutSchemas(c.Before), crd.WithoutSchemas(c.After)) + s.masked(crd.Summarize(c.Before, c.After))
		} else {
			c.Diff = diff(withoutHash(c.Before), withoutHash(c.After))
		}
		c.Before = nil
		c.After = nil
		changes[i] = c
	}
	return changes
}

// withoutHash leaves out the stamps of a Job or a version, against which the masked rest of it could be guessed.
func withoutHash(content map[string]any) map[string]any {
	if kube.Text(content, "metadata", "annotations", kube.HashStamp) == "" {
		return content
	}
	content = runtime.DeepCopyJSON(content)
	unstructured.RemoveNestedField(content, "metadata", "annotations", kube.HashStamp)
	unstructured.RemoveNestedField(content, "metadata", "annotations", kube.WrittenStamp)
	return content
}

// maskedTail is for a script's last lines, which status shows. Nil stays nil.
func (s *Set) maskedTail(tail []byte) []byte {
	if len(tail) == 0 {
		return tail
	}
	return []byte(s.masked(string(tail)))
}

func (s *Set) maskedObject(u *unstructured.Unstructured, showSecrets bool) *unstructured.Unstructured {
	if showSecrets {
		return u.DeepCopy()
	}
	return s.env.Mask.Object(u)
}

// maskedLines masks before it cuts, as half of a value would not be known.
func (s *Set) maskedLines(last pods.LastLines) pods.LastLines {
	text := s.masked(last.Text)
	return pods.LastLines{Pod: s.masked(last.Pod), Container: last.Container, Text: text[max(0, len(text)-maxLogBytes):]}
}

func (s *Set) maskedDifferences(found []steps.Difference) []steps.Difference {
	for i, d := range found {
		found[i].Object = s.masked(d.Object)
		found[i].Problem = s.masked(d.Problem)
	}
	return found
}
