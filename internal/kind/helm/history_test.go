package helm

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	release "helm.sh/helm/v4/pkg/release/v1"
)

func numbers(h history) string {
	var all strings.Builder
	for _, r := range h {
		all.WriteString(strconv.Itoa(r.Version))
	}
	return all.String()
}

func TestWhichRevisionsAreTrimmed(t *testing.T) {
	for text, want := range map[string]string{
		"superseded, deployed, pending-upgrade":                "",
		"superseded, superseded, deployed, pending-upgrade":    "1",
		"deployed, failed, failed, failed, pending-upgrade":    "23",
		"superseded, failed, failed, pending-upgrade":          "2",
		"failed, failed, failed, pending-upgrade":              "1",
		"superseded, superseded, uninstalled, pending-install": "",
	} {
		if got := numbers(historyOf(text).beyond(3)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if got := numbers(historyOf("deployed, failed, pending-upgrade").beyond(1)); got != "2" {
		t.Errorf("to keep one: got %q", got)
	}
}

func TestWhichRevisionsASuccessSupersedes(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "",
		"deployed, failed":        "1",
		"superseded, failed":      "",
		"failed, failed":          "2",
		"superseded, uninstalled": "2",
		"uninstalled, failed":     "21",
	} {
		if got := numbers(historyOf(text).replaced()); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestWhoseValuesAStepTakesOver(t *testing.T) {
	for text, want := range map[string]int{
		"":                                0,
		"superseded, deployed, failed":    2,
		"failed, failed":                  2,
		"deployed, failed runner=us":      0,
		"superseded runner=us, deployed":  0,
		"deployed runner=us copied":       0,
		"uninstalled":                     0,
		"uninstalled runner=us, deployed": 2,
	} {
		got := 0
		if r := historyOf(text).takenOver(); r != nil {
			got = r.Version
		}
		if got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

func TestWhichValuesAreDropped(t *testing.T) {
	decode := func(text string) (values map[string]any) {
		if err := json.Unmarshal([]byte(text), &values); err != nil {
			t.Fatal(err)
		}
		return values
	}
	for _, c := range []struct{ old, given, effective, want string }{
		{`{"a": 1, "b": {"c": [1], "d": 2}}`, `{"b": {"d": 3}}`, `{"b": {"d": 3}}`, "a b.c"},
		{`{"a": 1, "b": {}}`, `{}`, `{"a": 1}`, ""},
		{`{"a": {"b": 1}, "c": 1}`, `{"a": null, "c": {"d": 1}}`, `{"c": {"d": 1}}`, ""},
		{`{"a": null, "b": null}`, `{}`, `{"a": 1}`, "a"},
	} {
		if got := strings.Join(droppedKeys(decode(c.old), decode(c.given), decode(c.effective)), " "); got != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.old, c.given, got, c.want)
		}
	}
}

func TestWhichPostInstallHooksAnUpgradeRuns(t *testing.T) {
	postInstall := func(name string, phase release.HookPhase, policies ...release.HookDeletePolicy) *release.Hook {
		events := []release.HookEvent{release.HookPostInstall}
		return &release.Hook{Name: name, Events: events, LastRun: release.HookExecution{Phase: phase}, DeletePolicies: policies}
	}
	for text, want := range map[string]string{
		"failed stage=post-install":                            "deleted failed",
		"failed stage=post-install, failed stage=post-upgrade": "deleted failed",
		"pending-install":                                      "deleted failed",
		"failed":                                               "",
		"deployed stage=post-install":                          "",
	} {
		h := historyOf(text)
		h[0].Hooks = []*release.Hook{
			postInstall("done", release.HookPhaseSucceeded),
			postInstall("deleted", release.HookPhaseSucceeded, release.HookSucceeded),
			postInstall("failed", release.HookPhaseFailed),
		}
		next := &release.Release{Hooks: []*release.Hook{postInstall("done", ""), postInstall("deleted", ""), postInstall("failed", "")}}
		h.addOwedHooks(next)
		var owed []string
		for _, hook := range next.Hooks {
			if len(hook.Events) > 1 {
				owed = append(owed, hook.Name)
			}
		}
		if got := strings.Join(owed, " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
