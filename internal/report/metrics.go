package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// sample is one line of a metric. Its labels are pairs of a name and a value.
type sample struct {
	value  int64
	labels []string
}

func flag(set bool, labels ...string) sample {
	if set {
		return sample{1, labels}
	}
	return sample{0, labels}
}

func timestamp(t time.Time) []sample {
	if t.IsZero() {
		return nil
	}
	return []sample{{value: t.Unix()}}
}

// metric is a gauge about a record that could be read.
type metric struct {
	name, help string
	samples    func(s *Status) []sample
}

func metrics() []metric {
	return []metric{
		{"step_phase", "1 for the phase that the component is in, and 0 for the others.", func(s *Status) (all []sample) {
			for _, phase := range []checkpoint.Phase{
				checkpoint.Unknown,
				checkpoint.Current,
				checkpoint.Preparing,
				checkpoint.Prepared,
				checkpoint.Partial,
			} {
				all = append(all, flag(s.Phase == phase, "phase", string(phase)))
			}
			return all
		}},
		{
			"step_locked",
			"1 while a runner that may be alive holds the lock.",
			func(s *Status) []sample { return []sample{flag(s.situation.Locked())} },
		},
		{"step_applied_info", "The applied version.", func(s *Status) []sample {
			if s.Applied == nil {
				return nil
			}
			return []sample{flag(true, "version", s.Applied.String(), "revision", s.AppliedRevision)}
		}},
		{"step_applied_timestamp_seconds", "When that version was recorded.", func(s *Status) []sample { return timestamp(s.AppliedAt) }},
		{"step_upgrade_info", "The open upgrade's target, the step at which it stopped, and what it is held for.", func(s *Status) []sample {
			if s.Target == nil {
				return nil
			}
			held, _, _ := strings.Cut(s.WhyHeld(), ":")
			return []sample{flag(true, "target", s.Target.String(), "failed_step", string(s.Stopped()), "held", held)}
		}},
		{"step_upgrade_opened_timestamp_seconds", "When the open upgrade began.", func(s *Status) []sample { return timestamp(s.OpenedAt) }},
		{"step_upgrade_stopped_timestamp_seconds", "Since when nothing has worked on the open upgrade. Absent while it runs or waits for its window.",
			func(s *Status) []sample { return timestamp(s.StoppedAt) }},
		{"step_upgrade_steps", "The open upgrade's steps, by state.", func(s *Status) (all []sample) {
			if s.Target == nil {
				return nil
			}
			counts := s.counts()
			for _, state := range checkpoint.States() {
				all = append(all, sample{int64(counts[state]), []string{"state", string(state)}})
			}
			return all
		}},
		{
			"step_steps_in_effect",
			"The steps that are in effect until their undo has run.",
			func(s *Status) []sample { return []sample{{value: int64(len(s.InEffect))}} },
		},
	}
}

// Metrics writes statuses in the text format of Prometheus. No sample has a time of its own, which a textfile collector and a Pushgateway refuse.
func (p Printer) Metrics(rows Overview) {
	p.metric("step_record_readable", "1 if the record could be read.", rows, func(r Row) []sample { return []sample{flag(r.Status != nil)} })
	p.metric("step_status_timestamp_seconds", "When these metrics were written.", rows, func(Row) []sample { return timestamp(p.Now) })
	for _, m := range metrics() {
		p.metric(m.name, m.help, rows, func(r Row) []sample {
			if r.Status == nil {
				return nil
			}
			return m.samples(r.Status)
		})
	}
}

// metric does not use expfmt, which would write a timestamp as 1.798700538e+09.
func (p Printer) metric(name, help string, rows Overview, samples func(Row) []sample) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	header := fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
	for _, r := range rows {
		for _, s := range samples(r) {
			labels := append([]string{"context", r.Context, "record_namespace", r.Namespace, "component", string(r.Name)}, s.labels...)
			var pairs []string
			for i := 0; i < len(labels); i += 2 {
				pairs = append(pairs, labels[i]+`="`+escape.Replace(strings.ToValidUTF8(labels[i+1], "?"))+`"`)
			}
			fmt.Fprintf(p.Out, "%s%s{%s} %d\n", header, name, strings.Join(pairs, ","), s.value)
			header = ""
		}
	}
}
