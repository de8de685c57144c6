package factory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

func inTree(t *testing.T, settings string) *Factory {
	s := harness.NewSite(t)
	s.Write("upgrades/step.yaml", settings)
	t.Chdir(s.Dir)
	return New(nil, ci.Shell{}, Streams{})
}

func TestFlagsWinOverSettingsInTheirCopyAlone(t *testing.T) {
	f := inTree(t, "name: shop\nnamespace: records\n")
	other := f.Copy()
	other.Flags.Name = "web"
	for f, want := range map[*Factory]string{f: "records/shop", other: "records/web"} {
		instance, err := f.Locate(steps.NeedRecord)
		harness.Must(t, err)
		harness.Equal(t, "the record", instance.Namespace+"/"+string(instance.Settings.Name), want)
	}
}

func TestFaultySettingsMatterUnlessTheFlagsNameTheRecord(t *testing.T) {
	f := inTree(t, "name: [")
	f.Flags.Name = "shop"
	_, err := f.Locate(steps.NeedRecord)
	harness.Contains(t, fmt.Sprint(err), "step.yaml")
	f.Flags.Namespace = "records"
	_, err = f.Locate(steps.NeedRecord)
	harness.Must(t, err)
}

func TestAMistypedDirDoesNotLeadToTheDefaultRecord(t *testing.T) {
	f := inTree(t, "")
	f.Flags.Dir = "absent"
	_, err := f.Locate(steps.NeedRecord)
	harness.Contains(t, fmt.Sprint(err), "there is no folder absent")
}

func TestOffersNameOnlyFilesThatLast(t *testing.T) {
	f := inTree(t, "")
	f.Flags.Kubeconfig = "upgrades/step.yaml"
	f.Flags.Values = []string{"/dev/stdin"}
	shell := f.Shell(nil, nil)
	harness.Equal(t, "in a shell", fmt.Sprint(shell.Flags, shell.Values), "[[--kubeconfig upgrades/step.yaml]] ["+plan.SomeValues+"]")
	f.CI = tekton.Task{}
	harness.Equal(t, "the flags in a pod", len(f.Shell(nil, nil).Flags), 0)
}

func TestAKeyThatIsTakenForAPathIsNotShown(t *testing.T) {
	f := inTree(t, "")
	for _, length := range []int{11, 200} {
		_, err := f.ReadKey("--sign-key", strings.Repeat("TUlH", length))
		harness.Contains(t, fmt.Sprint(err), "is not shown")
		harness.Equal(t, "the key is shown", strings.Contains(fmt.Sprint(err), "TUlH"), false)
	}
	_, err := f.ReadKey("--key", "cosign.pub")
	harness.Contains(t, fmt.Sprint(err), "cosign.pub")
}
