package report

import (
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/steps"
)

// Renewal is when an object with a maximum age is next replaced.
type Renewal struct {
	Object string        `json:"object"`
	Due    time.Time     `json:"due"`
	In     time.Duration `json:"-"`
}

func (p Printer) renewals(list []Renewal) {
	for _, r := range list {
		p.Linef("%s is next due for renewal at %s, in %s.", r.Object, r.Due.Format(time.RFC3339), r.In)
	}
}

// Validation is a tree that has no faults.
type Validation struct {
	Dir      string         `json:"dir"`
	Releases []ValidRelease `json:"releases"`
	// Clusters are those for each of which it was checked.
	Clusters []string `json:"clusters,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// ValidRelease is one release of a valid tree.
type ValidRelease struct {
	Name  string     `json:"name"`
	Steps []steps.ID `json:"steps"`
}

// Print implements [View].
func (v *Validation) Print(p Printer) {
	var rows [][]string
	for _, r := range v.Releases {
		rows = append(rows, []string{r.Name, Count(len(r.Steps), "step")})
	}
	p.Linef("%s is valid: %s", v.Dir, Count(len(v.Releases), "release"))
	p.table("  ", 2, rows)
	if len(v.Clusters) > 0 {
		p.Linef("Checked with the values of: %s", strings.Join(v.Clusters, ", "))
	}
	for _, warning := range v.Warnings {
		p.Linef("Warning: %s.", warning)
	}
}

// Build is which build of step this is.
type Build struct {
	Version      string `json:"version"`
	Go           string `json:"go"`
	Platform     string `json:"platform"`
	RecordFormat int    `json:"recordFormat"`
}

// Print implements [View].
func (b *Build) Print(p Printer) {
	p.Linef("step %s (%s, %s, record format %d)", b.Version, b.Go, b.Platform, b.RecordFormat)
}

// Rerun is a PipelineRun that was started again.
type Rerun struct {
	Run        string              `json:"pipelineRun"`
	Of         string              `json:"rerunOf"`
	Dropped    []string            `json:"droppedParams,omitempty"`
	Package    string              `json:"package,omitempty"`
	Succeeded  *bool               `json:"succeeded,omitempty"` // nil unless it was followed to its end
	Results    map[string]string   `json:"results,omitempty"`
	Unfinished []tekton.Unfinished `json:"unfinished,omitempty"` // the clusters of a fleet
}

// Print implements [View].
func (r *Rerun) Print(p Printer) {
	p.Linef("Started PipelineRun %s, a rerun of %s.", r.Run, r.Of)
	if r.Package != "" {
		p.Linef("Its package is %s", r.Package)
	}
	if len(r.Dropped) > 0 {
		p.Linef("Left out the one-off params: %s.", strings.Join(r.Dropped, ", "))
	}
	if r.Succeeded != nil && *r.Succeeded {
		p.Linef("It succeeded.")
	}
}
