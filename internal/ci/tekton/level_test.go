package tekton

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestOnlyAHigherLevelIsRefused(t *testing.T) {
	for _, line := range []string{"upgrade --to v1", LevelArgument() + " upgrade --to v1", levelFlag + "=0 upgrade --to v1"} {
		args, err := checkLevel(strings.Fields(line))
		harness.Must(t, err)
		harness.Equal(t, line, strings.Join(args, " "), "upgrade --to v1")
	}
	for _, level := range []string{strconv.Itoa(Level + 1), "2b"} {
		_, err := checkLevel([]string{levelFlag + "=" + level, "upgrade"})
		harness.Contains(t, fmt.Sprint(err), "older than the Task", "level "+level)
	}
}

// testdata/levels has a line for each variable: the level that brought it, and its name.
func TestANewVariableRaisesTheLevel(t *testing.T) {
	levels := map[string]int{}
	highest := 0
	for line := range strings.Lines(harness.RepoFile(t, "internal/ci/tekton/testdata/levels")) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		level, err := strconv.Atoi(number)
		harness.Must(t, err)
		levels[name] = level
		highest = max(highest, level)
	}
	harness.Equal(t, "Level", Level, highest)
	resources := harness.RepoFile(t, "tasks/step/step.yaml") + harness.RepoFile(t, "stepactions/step/step.yaml")
	for _, name := range regexp.MustCompile(`STEP_\w+`).FindAllString(resources, -1) {
		if levels[name] == 0 {
			t.Errorf("an older image would ignore %s; raise Level, and list the variable in testdata/levels", name)
		}
		if strings.HasPrefix(name, "STEP_TEKTON_") && !slices.Contains(variables(), name) {
			t.Errorf("the binary does not know %s", name)
		}
	}
}
