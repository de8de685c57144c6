package cli_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

type auditedEvent struct {
	Event, Version, Commit, StepVersion, AskedBy string
	Dirty                                        bool
}

func appliedEvents(s *harness.Site) []auditedEvent {
	s.T.Helper()
	var history struct{ Events []auditedEvent }
	harness.Must(s.T, json.Unmarshal([]byte(s.Step(0, "history", "-o", "json").Stdout), &history))
	return slices.DeleteFunc(history.Events, func(e auditedEvent) bool { return e.Event != "applied" })
}

func commitAll(s *harness.Site) string {
	s.T.Helper()
	return strings.TrimSpace(s.Shell(0, "git init -q && git add upgrades lib && git commit -qm next && git rev-parse HEAD").Stdout)
}

func auditedSite(t *testing.T) *harness.Site {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("lib/used.sh", "true\n")
	s.Write("lib/unused.sh", "true\n")
	s.Write("upgrades/v1.0/apply/10-app.sh", ". lib/used.sh\n")
	s.Scripts("v1.0/apply/20-last.sh")
	return s
}

func TestTheHistoryKeepsWhereEachVersionCameFrom(t *testing.T) {
	s := auditedSite(t)
	first := commitAll(s)
	s.Step(0, "upgrade", "--install", "--to", "v1.0")
	s.Scripts("v1.1/apply/10-app.sh")
	second := commitAll(s)
	s.With("GITHUB_ACTIONS=true", "GITHUB_ACTOR=pusher", "GITHUB_TRIGGERING_ACTOR=retrier").Step(0, "upgrade", "--to", "v1.1")

	events := appliedEvents(s)
	program := events[0].StepVersion
	harness.Contains(t, s.Step(0, "version").Stdout, "step "+program)
	harness.Equal(t, "the first", events[0], auditedEvent{Event: "applied", Version: "v1.0.0", Commit: first, StepVersion: program})
	harness.Equal(t, "the second", events[1], auditedEvent{Event: "applied", Version: "v1.1.0", Commit: second, StepVersion: program, AskedBy: "retrier"})
	s.Step(0, "history").Says(first[:12], second[:12], "asked for by retrier").Omits("dirty")
}

func TestUncommittedEditsAreOnRecord(t *testing.T) {
	t.Parallel()
	for file, dirty := range map[string]bool{
		"upgrades/v1.0/apply/10-app.sh": true,
		"upgrades/v1.0/apply/15-new.sh": true,
		"upgrades/v1.0/data.sql":        true,
		"lib/used.sh":                   true,
		"lib/unused.sh":                 false,
		"upgrades/NOTES.md":             false,
		"upgrades/.step.yaml.swp":       false,
	} {
		t.Run(file, func(t *testing.T) {
			s := auditedSite(t)
			commitAll(s)
			s.Write(file, "echo never reviewed\n")
			s.Step(0, "upgrade", "--install", "--to", "v1.0")
			harness.Equal(t, "dirty", appliedEvents(s)[0].Dirty, dirty)
			harness.Equal(t, "whether status says so", strings.Contains(s.Step(0, "status").Stdout, "uncommitted"), dirty)
		})
	}
}

func TestEditsThatWereTakenBackBeforeAResumeStayOnRecord(t *testing.T) {
	s := auditedSite(t)
	commitAll(s)
	s.Write("upgrades/v1.0/data.sql", "drop table\n")
	s.Write("fail-20-last.sh", "")
	s.Step(1, "upgrade", "--install", "--to", "v1.0")
	s.Remove("upgrades/v1.0/data.sql")
	s.Remove("fail-20-last.sh")
	s.Step(0, "upgrade")
	harness.Equal(t, "dirty", appliedEvents(s)[0].Dirty, true)
}
