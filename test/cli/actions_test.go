package cli_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func underActions(t *testing.T) *harness.Site {
	s := harness.FileSite(t)
	s.Step(0, "baseline", "v1.0")
	return s.With("GITHUB_ACTIONS=true", "GITHUB_WORKSPACE="+s.Dir, "GITHUB_OUTPUT=outputs", "GITHUB_STEP_SUMMARY=summary",
		"GITHUB_SERVER_URL=https://github.example", "GITHUB_REPOSITORY=o/r", "GITHUB_RUN_ID=7")
}

// obeyed lists the lines that GitHub's runner would take for commands.
func obeyed(log string) []string {
	var commands []string
	token := ""
	for _, line := range regexp.MustCompile(`\r\n|\r|\n`).Split(log, -1) {
		switch line = strings.TrimSpace(line); {
		case token != "":
			if line == "::"+token+"::" {
				token = ""
			}
		case strings.HasPrefix(line, "::stop-commands::"):
			token = strings.TrimPrefix(line, "::stop-commands::")
		case strings.HasPrefix(line, "::") || strings.Contains(line, "##["):
			commands = append(commands, line)
		}
	}
	return commands
}

func TestUnderActionsTextStaysText(t *testing.T) {
	s := underActions(t)
	const id = "apply/10-a,b: 100% ##[error]|<b>.sh"
	s.Write("upgrades/v1.1/"+id, "echo '::error::out'; echo '::error::err' >&2; env; printf 'x\\r::add-mask::y'; exit 7")
	s.Scripts("v1.1/apply/20-b.sh")
	const reason = "$(touch executed)\n::error::reason ##[error]"
	run := s.With("INPUT_TO= v1.1 ", "INPUT_SKIP=apply/20-b.sh", "INPUT_REASON="+reason, "INPUT_LOCK-TTL=30s", "INPUT_INSTALL=", "INPUT_TOKEN=hunter2").
		Step(1, "action").Says("::error::err").Omits("hunter2")
	harness.Equal(t, "commands on stdout", strings.Join(obeyed(run.Stdout), "\n"), `::group::[1/1] apply/10-a,b: 100%25 ##[error]|<b>.sh
::endgroup::
::error file=upgrades/v1.1/apply/10-a%2Cb%3A 100%25 ##[error]|<b>.sh,title=step::apply/10-a,b: 100%25 ##[error]|<b>.sh failed: exit 7`)
	harness.Equal(t, "commands on stderr", len(obeyed(run.Stderr)), 0)
	harness.Equal(t, "outputs", s.Read("outputs"), "phase=partial\nversion=v1.0.0\nfailed-step="+id+"\nheld=\nexit-code=1\n")
	harness.Contains(t, s.Read("summary"), `| apply/10-a,b: 100% \#\#\[error\]\|&lt;b\>.sh | failed | exit 7`, "    step upgrade --to v1.1.0", "https://github.example/o/r/actions/runs/7")

	harness.Equal(t, "commands in history", len(obeyed(s.Step(0, "history").Stdout)), 0)
	var history struct{ Events []struct{ Reason string } }
	output := s.Step(0, "history", "-o", "json").Stdout
	harness.Must(t, json.Unmarshal([]byte(output), &history))
	if len(obeyed(output)) > 0 || history.Events[2].Reason != reason {
		t.Fatal(output)
	}
	s.Shell(0, "[ ! -e executed ]")
}

func TestActionInputsThatAreWrong(t *testing.T) {
	s := underActions(t).With("INPUT_TO=v1.1")
	s.Scripts("v1.1/apply/10-a.sh")
	s.With("GITHUB_OUTPUT=no/such/folder").Step(2, "action").Says("cannot write GITHUB_OUTPUT")
	s.With("INPUT_COMMAND=upgrade; true").Step(2, "action").Says("is not a command")
	harness.Contains(t, s.Read("outputs"), "exit-code=2\n")
	s.With("INPUT_ARGUMENT=v1.0").Step(2, "action").Says("no input argument", "input args")
	s.With("INPUT_KUBECONFIG=aHVudGVyMg==").Step(2, "action").Omits("aHVudGVyMg")
	s.With("INPUT_KUBECONFIG=clusters: [\nusers: {token: hunter2}").Step(5, "action").Omits("hunter2")
	s.Ran()
}

func TestTektonResultsOnEveryPath(t *testing.T) {
	s := harness.FileSite(t).With("STEP_TEKTON_RESULT_PHASE=phase", "STEP_TEKTON_RESULT_VERSION=version", "STEP_TEKTON_RESULT_FAILED_STEP=failed")
	s.Scripts("v1.1/apply/10-a.sh")
	s.Write("fail-10-a.sh", "")
	for _, c := range []struct {
		code       int
		args, want string
	}{
		{2, "upgrade --bogus", ",,"}, {3, "upgrade --to v1.1", "unknown,,"}, {0, "baseline v1.0", "current,v1.0.0,"},
		{0, "upgrade --to v1.0", "current,v1.0.0,"}, {1, "upgrade --to v1.1", "partial,v1.0.0,apply/10-a.sh"}, {5, "status --state-file .", ",,"},
	} {
		s.Step(c.code, strings.Fields(c.args)...)
		harness.Equal(t, c.args, s.Shell(0, `for f in phase version failed; do cat $f; rm $f; echo -n ,; done`).Stdout, c.want+",")
	}
}

func TestTheActionTakesArguments(t *testing.T) {
	s := underActions(t)
	s.Script("v1.1/migrate/10 a.sh", "exit 7")
	s.Script("v1.1/apply/20-b.sh", "# step: approve all is well\ngit config safe.directory >safe")
	upgrade := s.With("INPUT_TO=v1.1")
	upgrade.Step(1, "action")
	// The act runner puts the input on the command line, in place of the action's own arguments.
	s.With("INPUT_COMMAND=resolve", "INPUT_ARGS=migrate/10 a.sh\r\n--done\r\n", "INPUT_REASON=by hand").Shell(0, "exec -a step-action step migrate/10 a.sh --done").Says("Next: step upgrade")
	upgrade.Step(6, "action")
	harness.Contains(t, s.Read("outputs"), "\nheld=approval: the upgrade to v1.1.0 is held for the approval of apply/20-b.sh: all is well\nexit-code=6\n")
	// So does GitHub for a docker:// image.
	s.With("INPUT_COMMAND=approve", "INPUT_ARGS=action apply/20-b.sh --reason seen").Step(0, "action", "apply/20-b.sh", "--reason", "seen")
	upgrade.With("INPUT_ARGS=action").Step(0, "action")
	harness.Equal(t, "safe.directory", s.Read("safe"), "*\n")
}
