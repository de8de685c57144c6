package tekton

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/test/harness"
)

func task(env ...string) Task { return Task{ci.Shell{Env: env}} }

func TestTheFlagsOfRerunAreNoTask(t *testing.T) {
	for entry, want := range map[string]bool{"STEP_TEKTON_CONTEXT=tools": false, "STEP_TEKTON_KUBECONFIG=file": false, VarTaskRun + "=run": true} {
		_, found := Detect(ci.Environment{entry})
		harness.Equal(t, entry, found, want)
	}
}

func TestEnterGoesToTheSource(t *testing.T) {
	s := harness.NewSite(t)
	s.Write("source/file", "")
	t.Chdir(s.Dir)
	for _, c := range []struct{ source, sees string }{{"", "source"}, {s.Path("source"), "file"}} {
		_, err := task(VarSource+"="+c.source).Enter(ci.CommandLine{}, nil)
		harness.Must(t, err)
		_, err = os.Stat(c.sees)
		harness.Must(t, err)
	}
}

func TestABlankContext(t *testing.T) {
	for _, c := range []struct{ need, context, want string }{
		{"", "", "<nil>"},
		{"false", "", "<nil>"},
		{" True", "west", "<nil>"},
		{"true", " \n", "blank entry"},
		{"sure", "west", `need-context is "sure"`},
	} {
		err := task(VarNeedContext + "=" + c.need).Check(ci.Command{Context: c.context})
		harness.Contains(t, fmt.Sprint(err), c.want)
	}
}

func TestTheKubeconfigWorkspaceMayBeUnbound(t *testing.T) {
	harness.Equal(t, "unbound", task(VarKubeconfigDir+"=", VarKubeconfigFile+"=config").Kubeconfig(), "")
	harness.Equal(t, "bound", task(VarKubeconfigDir+"=/k", VarKubeconfigFile+"=config").Kubeconfig(), "/k/config")
}

func TestTheActorIsThePipelineRunBeforeTheTaskRun(t *testing.T) {
	alone := task(VarNamespace+"=ci", VarTaskRun+"=one")
	harness.Equal(t, "alone", alone.Actor().TaskRun, "ci/one")
	actor := task(alone.Env.With(VarPipelineRun+"=up", VarAskedBy+"=dana")...).Actor()
	harness.Equal(t, "in a Pipeline", fmt.Sprint(actor.PipelineRun, ",", actor.TaskRun, ",", actor.AskedBy), "ci/up,,dana")
}

func TestScriptsDoNotInheritWhatIsForTheTask(t *testing.T) {
	env := task(VarSource+"=/s", varResultHeld+"=/r", VarNeedContext+"=true", VarTaskRun+"=one").ScriptEnvironment()
	harness.Equal(t, "the variables", strings.Join(env.Without("GIT_CONFIG_"), " "), VarTaskRun+"=one")
	harness.Equal(t, "git's setting", env.Get("GIT_CONFIG_KEY_0"), "safe.directory")
}

func TestALongResultIsCutAsJSONMeasuresIt(t *testing.T) {
	s := harness.NewSite(t)
	results := ci.Results{Version: "v1.0.0", Held: strings.Repeat("<é", 200)}
	harness.Must(t, task(varResultVersion+"="+s.Path("version"), varResultHeld+"="+s.Path("held")).Report(nil, ci.Outcome{Results: results}))
	harness.Equal(t, "the version", s.Read("version"), "v1.0.0")
	kept, cut := strings.CutSuffix(s.Read("held"), "...")
	encoded, err := json.Marshal(kept)
	harness.Must(t, err)
	if !cut || kept == "" || len(encoded) > maxResult || !strings.HasPrefix(results.Held, kept) {
		t.Errorf("held is %q", s.Read("held"))
	}
}
