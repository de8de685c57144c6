package cli_test

import (
	"path/filepath"
	"testing"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/test/harness"
)

func TestTheTaskWorksInItsSourceFromAnyFolder(t *testing.T) {
	source := harness.FileSite(t)
	// The script's own call must stay in the folder that the script has chosen.
	source.Script("v1.0/apply/10-a.sh", "mkdir inner && (cd inner && step init)")
	pod := source.Elsewhere().With(tekton.VarSource + "=" + source.Dir)

	pod.With(tekton.VarSource+"="+source.Path("absent")).Step(2, tekton.LevelArgument(), "status").Says("cannot enter the source workspace")
	pod.Step(0, tekton.LevelArgument(), "upgrade", "--to", "v1.0", "--install")
	source.Ran("apply/10-a.sh")
	harness.Contains(t, source.Read(filepath.Join("inner", "upgrades", "step.yaml")), "name:")
}

func TestANewerTaskIsRefusedBeforeAnythingIsDone(t *testing.T) {
	s := harness.FileSite(t).With(tekton.VarResultPrefix + "PHASE=phase")
	s.Scripts("v1.0/apply/10-a.sh")
	s.Step(2, "--image-must-be-as-new-as-task=999", "upgrade", "--to", "v1.0", "--install", "--a-later-flag").
		Says("older than the Task", "level 999", "Use a newer image").Omits("unknown flag")
	s.Ran()
	s.Shell(0, "[ -e phase ] && [ ! -e state.json ]")
}

func TestAResultThatIsNotWrittenFailsTheTask(t *testing.T) {
	s := harness.FileSite(t)
	s.Scripts("v1.0/apply/10-a.sh")
	s.With(tekton.VarResultPrefix+"HELD=absent/held").Step(1, tekton.LevelArgument(), "upgrade", "--to", "v1.0", "--install").Says("results for the CI system could not be written")
	s.With(tekton.VarResultPrefix+"HELD=held").Step(0, tekton.LevelArgument(), "upgrade", "--to", "v1.0")
	s.Ran("apply/10-a.sh")
}
