package flags

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/version"
	"github.com/step-upgrade/step/test/harness"
)

// inputs is a CI system that has inputs.
type inputs struct {
	ci.Shell
	values map[string]string
}

func (i inputs) Input(flag string) string { return i.values[flag] }

func globalSet() (*Global, *pflag.FlagSet) {
	global := Defaults()
	set := pflag.NewFlagSet("step", pflag.ContinueOnError)
	global.AddTo(set)
	return &global, set
}

func TestAFlagWinsOverAnInputAndThatOverAVariable(t *testing.T) {
	global, set := globalSet()
	harness.Must(t, set.Parse([]string{"--context=flag", "--settings=", "--dir= "}))
	system := inputs{values: map[string]string{"context": "input", "settings": "input"}}
	env := ci.Environment{"STEP_CONTEXT=variable", "STEP_SETTINGS=variable", "STEP_STATE_FILE=variable", "STEP_DIR=", "STEP_VALUES=a\r\n\n b"}
	harness.Must(t, Fill(set, system, env))
	harness.Equal(t, "context", global.Context, "flag")
	harness.Equal(t, "settings", global.Settings, "input")
	harness.Equal(t, "state-file", global.StateFile, "variable")
	harness.Equal(t, "dir", global.Dir, DefaultDir)
	harness.Equal(t, "values", strings.Join(global.Values, "|"), "a|b")
}

func TestEachBadValueIsNamedByItsSource(t *testing.T) {
	_, set := globalSet()
	err := Fill(set, inputs{values: map[string]string{"output": "xml"}}, ci.Environment{"STEP_GRACE=2h"})
	harness.Contains(t, fmt.Sprint(err), "input output: expected text or json", "STEP_GRACE: expected from 0s to 1h")
}

func TestIDsAreSplitOnlyBeforeTheNextID(t *testing.T) {
	got := parseIDs("migrate/10 a,b.sh, v1.2/apply/20-c.sh apply/30-d.sh\n\nprepare/40-e\u0301.sh")
	harness.Equal(t, "ids", fmt.Sprintf("%q", got), `["migrate/10 a,b.sh" "v1.2/apply/20-c.sh" "apply/30-d.sh" "prepare/40-é.sh"]`)
}

// An offered command has to mean the request that it was written from.
func TestARequestsArgumentsParseBackToIt(t *testing.T) {
	args := strings.Fields("--to v1.2.3 --revision abcdef1 --install --resume --force-conflicts --adopt --go-back --no-values --through --now " +
		"--stop-after apply/10-a.sh --skip migrate/10-a.sh --skip migrate/20-b.sh --reason why")
	request := plan.Request{Verb: plan.Upgrade}
	set := pflag.NewFlagSet("upgrade", pflag.ContinueOnError)
	AddRequest(set, &request)
	harness.Must(t, set.Parse(args))
	harness.Equal(t, "the arguments", strings.Join(request.Args()[1:], " "), strings.Join(args, " "))
	set.VisitAll(func(flag *pflag.Flag) { harness.Equal(t, "--"+flag.Name+" is in this test", flag.Changed, true) })
}

func TestPlaceholdersAreRefused(t *testing.T) {
	for _, reason := range []string{plan.SomeRestore, plan.SomeCheck, " " + plan.SomeHurry} {
		_, err := parseReason(reason)
		harness.Contains(t, fmt.Sprint(err), "in place of")
	}
	harness.Contains(t, fmt.Sprint(SetVersion(&version.Target{}, plan.SomeVersion)), "in place of")
}
