package kind

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// showLastLines shows what the containers behind a failure said last, and has that kept if the settings ask for it.
func (s *Set) showLastLines(a driver.Attempt, result *driver.Result) {
	keep := s.env.Settings.KeepLog
	var tail []byte
	if failure, ok := errors.AsType[*wait.Error](result.Failure); ok {
		if len(failure.Last) > 0 && s.learnt.unread != nil {
			s.env.Warnf("the last lines of containers are not shown, as they cannot be masked: %v", s.learnt.unread)
			failure.Last = nil
		}
		for _, last := range failure.Last {
			last = s.maskedLines(last)
			lines := strings.Split(strings.TrimSuffix(last.Text, "\n"), "\n")
			for _, line := range lines {
				s.progress.Emit(progress.ContainerLine{Pod: last.Pod, Container: last.Container, Text: line})
			}
			tail = fmt.Appendf(tail, "pod %s, container %s:\n%s\n", last.Pod, last.Container, strings.Join(lines[max(0, len(lines)-keep):], "\n"))
		}
	}
	switch {
	case keep == 0 || a.Upgrade == nil || a.Unlocked:
	case tail == nil:
		result.LogError = "no container of the step had lines that could be read"
	default:
		result.Tail = tail
	}
}

// keepLog stores the last lines of a step that has stopped, and notes in its result how that went.
func (s *Set) keepLog(ctx context.Context, id steps.ID, result *driver.Result) {
	err := errors.New("its runner had lost the lock")
	if s.lease.Load().MayWrite() {
		ctx, cancel := s.afterwards(ctx)
		defer cancel()
		err = s.logs.KeepLog(ctx, id, result.Tail)
	}
	result.Logged = err == nil
	if err != nil {
		result.LogError = err.Error()
		s.env.Emit(progress.Warning{Text: fmt.Sprintf("the last lines of %s were not kept: %v", id, err)})
	}
}
