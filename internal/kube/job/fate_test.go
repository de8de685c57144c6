package job_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

func TestAJobsFate(t *testing.T) {
	const old = time.Hour
	for name, c := range map[string]struct {
		facts job.Facts
		want  job.Fate
	}{
		"this work, running":              {job.Facts{Origin: job.Same, Activity: job.Working}, job.Follow},
		"this work, not started":          {job.Facts{Origin: job.Same, Activity: job.Idle, Age: old}, job.Follow},
		"this work, complete":             {job.Facts{Origin: job.Same, State: readiness.Ready}, job.Follow},
		"this work, complete and deleted": {job.Facts{Origin: job.Same, State: readiness.Ready, Deleting: true}, job.Follow},
		"this work, failed":               {job.Facts{Origin: job.Same, State: readiness.Failed}, job.Replace},
		"this work, deleted as it runs":   {job.Facts{Origin: job.Same, Deleting: true, Activity: job.Working}, job.Wait},
		"this work, deleted and idle":     {job.Facts{Origin: job.Same, Deleting: true, Activity: job.Idle}, job.Stop},

		"edited, and cannot pull its image": {job.Facts{Origin: job.Edited, Activity: job.Idle}, job.Stop},
		"edited, with pods that are hidden": {job.Facts{Origin: job.Edited, Activity: job.Unknown}, job.Wait},
		"edited, and at work":               {job.Facts{Origin: job.Edited, Activity: job.Working, Age: old}, job.Wait},
		"edited since it completed":         {job.Facts{Origin: job.Edited, State: readiness.Ready}, job.Replace},
		"edited since it failed":            {job.Facts{Origin: job.Edited, State: readiness.Failed}, job.Replace},

		"abandoned, and at work":               {job.Facts{Origin: job.Abandoned, Activity: job.Working, Age: old}, job.Wait},
		"abandoned, and just starting":         {job.Facts{Origin: job.Abandoned, Activity: job.Idle, Age: 29 * time.Second}, job.Wait},
		"abandoned, and stuck":                 {job.Facts{Origin: job.Abandoned, Activity: job.Idle, Age: 30 * time.Second}, job.Stop},
		"abandoned, with pods that are hidden": {job.Facts{Origin: job.Abandoned, Activity: job.Unknown, Age: old}, job.Wait},
		"abandoned, and complete":              {job.Facts{Origin: job.Abandoned, State: readiness.Ready}, job.Replace},

		"another upgrade's, queued":   {job.Facts{Origin: job.Foreign, Activity: job.Idle, Age: old}, job.Wait},
		"another upgrade's, complete": {job.Facts{Origin: job.Foreign, State: readiness.Ready}, job.Replace},
		"another upgrade's, failed":   {job.Facts{Origin: job.Foreign, State: readiness.Failed}, job.Replace},
	} {
		if got := c.facts.Fate(); got != c.want {
			t.Errorf("%s: got the fate %d, want %d", name, got, c.want)
		}
	}
}

func TestWhatAJobShows(t *testing.T) {
	for text, want := range map[string]job.Facts{
		`{kind: Job}`:                     {},
		`{kind: Job, status: {ready: 1}}`: {Activity: job.Working},
		`{kind: Job, status: {conditions: [{type: Complete, status: "True"}]}}`:      {State: readiness.Ready},
		`{kind: Job, status: {conditions: [{type: Failed, status: "True"}]}}`:        {State: readiness.Failed},
		`{kind: Job, status: {conditions: [{type: FailureTarget, status: "True"}]}}`: {},
		`{kind: Job, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`:         {Deleting: true},
		`{kind: Pod, status: {phase: Running}}`:                                      {},
		`{kind: Pod, status: {phase: Succeeded}}`:                                    {State: readiness.Ready},
		`{kind: Pod, status: {phase: Failed}}`:                                       {State: readiness.Failed},
	} {
		var live unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(text), &live); err != nil {
			t.Fatal(err)
		}
		if got := job.FactsOf(&live, job.Foreign); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}
