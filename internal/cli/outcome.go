package cli

import (
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/report"
)

// outcome is the ending as a CI system takes it.
func (e ending) outcome(f *factory.Factory) ci.Outcome {
	results := e.results(f.CI)
	results.Package = e.pinnedPackage(f)
	return ci.Outcome{
		ExitCode:    e.exitCode(),
		Results:     results,
		Errors:      annotations(e.problem),
		Summary:     e.summary,
		OfComponent: e.Instance != nil,
	}
}

func (e ending) results(system ci.System) ci.Results {
	failedStep := func(s *report.Status) string { return string(s.Stopped()) }
	whyHeld := func(s *report.Status) string {
		if !system.ReportsHold(s.Situation()) {
			return ""
		}
		return s.WhyHeld()
	}
	if rows := e.records(); rows != nil {
		return ci.Results{FailedStep: rows.Each(failedStep), Held: rows.Each(whyHeld)}
	}
	if e.status == nil {
		return ci.Results{}
	}
	results := ci.Results{Phase: e.status.Phase, FailedStep: failedStep(e.status), Held: whyHeld(e.status)}
	if e.status.Applied != nil {
		results.Version = e.status.Applied.String()
	}
	return results
}

// records is nil unless the command has read many.
func (e ending) records() report.Overview {
	switch view := e.View.(type) {
	case report.Overview:
		return view
	case *report.Fleet:
		return view.Records()
	}
	return nil
}

// pinnedPackage is the package that was made, else the one that an open upgrade runs from, else the command's own.
func (e ending) pinnedPackage(f *factory.Factory) string {
	if view, made := e.View.(*report.Package); made {
		return view.Package + "@" + string(view.Digest)
	}
	statuses := []*report.Status{e.status}
	for _, row := range e.records() {
		statuses = append(statuses, row.Status)
	}
	for _, s := range statuses {
		if s != nil && s.Target != nil && s.Source != nil && s.Source.Package != "" && isOfThisRun(f, s.Situation().Record) {
			return s.Source.Package
		}
	}
	if f.Packed == nil {
		return ""
	}
	return checkpoint.PackageSource(f.Packed).Pinned()
}

// isOfThisRun keeps a run that was refused from taking another upgrade's package for its own, which its rerun would then get.
func isOfThisRun(f *factory.Factory, r *checkpoint.Record) bool {
	switch run := f.CI.Actor().PipelineRun; {
	case run != "" && r.Names(run):
		return true
	case f.Packed != nil:
		return f.Packed.Version.Version == r.Upgrade.Source.Version
	}
	return !f.CI.IsLast()
}

func annotations(problem *report.Problem) []ci.Annotation {
	if problem == nil {
		return nil
	}
	if len(problem.Places) == 0 {
		return []ci.Annotation{{Message: problem.Label + ": " + problem.Message}}
	}
	var list []ci.Annotation
	for _, place := range problem.Places {
		list = append(list, ci.Annotation{File: place.Path, Line: place.Line, Message: place.Text})
	}
	return list
}

func (e ending) summary() string {
	var markdown strings.Builder
	page := report.Printer{Out: &markdown, Now: time.Now(), Shell: e.shell}
	status := e.status
	switch view := e.View.(type) {
	case *report.Plan:
		page.MarkdownScreen("Plan", view)
		status = nil
	case *report.Fleet:
		page.MarkdownScreen("Fleet", view)
	case *report.Test:
		page.MarkdownScreen("Test of "+view.To.String(), view)
	}
	page.Markdown(status, e.problem)
	return markdown.String()
}
