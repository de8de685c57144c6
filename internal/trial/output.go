package trial

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file reads what runs print.

const (
	heartbeat  = 15 * time.Second
	shownLines = 15
	maxTail    = 16 << 10
)

func (r *run) beat(ctx context.Context, offset int64) {
	start := time.Now()
	for clock.Sleep(ctx, heartbeat) == nil {
		lines := slices.DeleteFunc(r.lines(offset, r.logSize()), func(line string) bool { return strings.Contains(line, " still running, for ") })
		r.Progress.Emit(progress.StillTesting{For: time.Since(start), LastLine: r.shown(strings.Join(lines[max(0, len(lines)-1):], ""))})
	}
}

// ownLine matches the lines that the runner itself logs.
var ownLine = regexp.MustCompile(`^\d\d:\d\d:\d\d (INF|WRN|ERR) `)

func (r *run) whyFailed(exit error, resultFile string, start int64) *Failure {
	f := &Failure{Message: fmt.Sprintf("%s: %v", cmp.Or(r.stopped.Path, "step"), exit), Path: r.stopped.Path}
	var result struct {
		Error *struct {
			Message string
			Details []string
		}
	}
	text, _ := os.ReadFile(resultFile)
	_ = json.Unmarshal(text, &result)
	if result.Error == nil {
		f.Output = r.lines(start, r.logSize())
	} else {
		f.Message = result.Error.Message
		f.Output = result.Error.Details
		if r.stopped.Failed {
			f.Step = r.stopped.Step
			f.Output = append(slices.DeleteFunc(r.lines(r.from, r.to), ownLine.MatchString), f.Output...)
		} else {
			f.Path = ""
		}
	}
	f.Output = f.Output[max(0, len(f.Output)-shownLines):]
	return r.masked(f)
}

func (sb *sandbox) logSize() int64 {
	info, err := sb.log.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// lines reads the end of a part of the log.
func (sb *sandbox) lines(from, to int64) (lines []string) {
	start := max(from, to-maxTail)
	read, _ := io.ReadAll(io.NewSectionReader(sb.log, start, to-start))
	text := string(read)
	if start > from {
		_, text, _ = strings.Cut(text, "\n") // The first line may begin within a value, which no mask would know.
	}
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n \t")
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// learnGivenValues keeps the values of --values out of the report. Those of the tree are shown there, as in a diff.
func (sb *sandbox) learnGivenValues() error {
	release, err := sb.Tree.Read(sb.To.Version.Release())
	if err != nil || release == nil {
		return err
	}
	used := release.UsedValues()
	for step, list := range used {
		used[step] = slices.DeleteFunc(list, func(v steps.UsedValue) bool { return !v.Given })
	}
	sb.mask.LearnValues(used)
	return nil
}

// shown makes a run's words fit for the report.
func (sb *sandbox) shown(text string) string { return sb.mask.Message(sb.copy.AsCallers(text)) }
