package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/trial"
)

// Test is the result of step test.
type Test struct {
	*trial.Result
	Warnings []string `json:"warnings,omitempty"`
	// Limits says what the test does not show.
	Limits []string `json:"limits"`
	Error  *Problem `json:"error,omitempty"`
}

// NewTest describes a result.
func NewTest(result *trial.Result) *Test {
	limits := []string{
		"No controller, pod or webhook ran. The test itself reported workloads as ready and Jobs as complete, and finished deletions.",
		"Approvals, windows and other components were passed.",
		"Scripts ran in a copy of the checkout, with an empty HOME. That is no sandbox: they could reach the network and your other files.",
	}
	if result.Sampled {
		limits = append(limits, "Manifests, charts and actions were killed only halfway and at their end. --thorough kills them after each write.")
	}
	if result.Real {
		limits[0] = "This was one pass on a real cluster, which stays as it is now. Only outputs were compared."
	}
	return &Test{Result: result, Limits: limits}
}

// Print implements [View].
func (v *Test) Print(p Printer) {
	if len(v.Steps) > 0 {
		p.table("", 2, v.rows())
	}
	for _, s := range v.Steps {
		switch s.Verdict {
		case trial.Unsafe:
			p.Linef("")
			p.fault(s)
		case trial.Wrong:
			p.Linef("")
			p.wrong(s)
		}
	}
	if len(v.Steps) > 0 || v.Error == nil {
		p.Linef("")
		v.printLimits(p)
	}
	if v.Kept != "" {
		p.Linef("The logs, states and files are kept in %s", v.Kept)
	}
	if v.Error == nil {
		p.Linef("%s", v.conclusion())
	}
}

func (v *Test) printLimits(p Printer) {
	if len(v.Varying) > 0 {
		p.Linef("These vary by themselves, so only their form was compared: %s.", trial.Some(v.Varying))
	}
	for _, warning := range v.Warnings {
		p.Linef("Warning: %s.", warning)
	}
	for _, limit := range v.Limits {
		p.Linef("%s", limit)
	}
}

func (v *Test) conclusion() string {
	counts := map[trial.Verdict]int{}
	trials := 0
	for _, s := range v.Steps {
		counts[s.Verdict]++
		if s.Verdict == trial.Safe {
			trials += s.Trials
		}
	}
	safe := counts[trial.Safe]
	unseen := fmt.Sprintf("the test saw nothing of the work of %s", Count(counts[trial.Untested], "step"))
	switch {
	case safe == 0 && counts[trial.Untested] > 0:
		return fmt.Sprintf("%s: %s.", v.To, unseen)
	case safe == 0:
		return fmt.Sprintf("%s: no step was tried.", v.To)
	case v.Partial:
		return fmt.Sprintf("%s agreed in %s. No other step was tried.", v.Steps[0].ID, Count(trials, "trial"))
	case counts[trial.Untested] > 0:
		return fmt.Sprintf("%s: %s agreed in %s, and %s.", v.To, Count(safe, "step"), Count(trials, "trial"), unseen)
	}
	if v.Rollback {
		return fmt.Sprintf("%s can be rolled back: %s agreed in %s.", v.To, Count(safe, "step"), Count(trials, "trial"))
	}
	return fmt.Sprintf("%s can be resumed: %s agreed in %s.", v.To, Count(safe, "step"), Count(trials, "trial"))
}

func (v *Test) rows() [][]string {
	rows := [][]string{{"STEP", "FROM", "VERDICT", "TRIALS", "DETAIL"}}
	for _, s := range v.Steps {
		rows = append(rows, []string{
			string(s.ID),
			cmp.Or(s.From.String(), trial.NoVersion),
			string(s.Verdict),
			strconv.Itoa(s.Trials),
			cmp.Or(s.Why, Count(s.Writes, "write")),
		})
	}
	return rows
}

// labelled has a row for each line, and the label in the first.
func labelled(label string, lines ...string) (rows [][]string) {
	for _, line := range lines {
		rows = append(rows, []string{label, line})
		label = ""
	}
	return rows
}

func someDifferences(f *trial.Fault) []string {
	const shown = 10
	var differences []string
	for _, d := range f.Differences {
		differences = append(differences, d.String())
	}
	return prose.FirstFew(differences, shown)
}

func howToIgnore(f *trial.Fault) string {
	return fmt.Sprintf("if the difference does no harm, add %q to test.ignore in step.yaml", f.Differences[0].Ignore)
}

func (p Printer) wrong(s trial.StepResult) {
	p.Linef("%s is wrong:", s.ID)
	p.table("  ", 3, slices.Concat(
		labelled("its file", s.Path),
		labelled("afterwards", someDifferences(s.Fault)...),
		labelled("remedy", s.Fault.Remedy, howToIgnore(s.Fault))))
}

func (p Printer) fault(s trial.StepResult) {
	f := s.Fault
	p.Linef("%s is unsafe:", s.ID)
	rows := labelled("trial "+strconv.Itoa(f.Trial), f.Killed)
	if f.Write != nil {
		rows = append(rows, labelled("the write", f.Write.String())...)
	}
	if f.Failure != nil {
		rows = slices.Concat(rows, labelled("then", f.Summary()), labelled("it said", f.Failure.Output...))
	}
	rows = slices.Concat(rows,
		labelled("resumed", someDifferences(f)...),
		labelled("remedy", f.Remedy, `if the step cannot be made safe, mark it "# step: once"`))
	if f.Failure == nil {
		rows = append(rows, labelled("", howToIgnore(f))...)
	}
	p.table("  ", 3, rows)
	if f.Replay != "" {
		p.Linef("To replay that trial:")
		p.Linef("  %s", f.Replay)
	}
}
