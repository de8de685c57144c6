package ci

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestALaterEntryWins(t *testing.T) {
	env := Environment{"A=1", "AB=2", "EMPTY="}.With("A=3")
	harness.Equal(t, "A", env.Get("A"), "3")
	_, set := env.Lookup("EMPTY")
	harness.Equal(t, "an empty variable is set", set, true)
	_, set = env.Lookup("B")
	harness.Equal(t, "a missing variable is set", set, false)
}

func TestWithoutLeavesTheOriginalWhole(t *testing.T) {
	env := Environment{"INPUT_A=1", "B=INPUT_", "INPUT_C=3"}
	harness.Equal(t, "the rest", strings.Join(env.Without("INPUT_"), " "), "B=INPUT_")
	harness.Equal(t, "the original", strings.Join(env, " "), "INPUT_A=1 B=INPUT_ INPUT_C=3")
}

func TestGitConfigKeepsTheCallersOwn(t *testing.T) {
	env := Environment{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.name"}.TrustingWorkspace()
	harness.Equal(t, "the count", env.Get("GIT_CONFIG_COUNT"), "2")
	harness.Equal(t, "the caller's", env.Get("GIT_CONFIG_KEY_0"), "user.name")
	harness.Equal(t, "ours", env.Get("GIT_CONFIG_KEY_1"), "safe.directory")
}

func TestParseSwitch(t *testing.T) {
	for want, texts := range map[bool][]string{true: {"true", " TRue\n", "1"}, false: {"False", ""}} {
		for _, text := range texts {
			got, err := ParseSwitch(text)
			harness.Must(t, err)
			harness.Equal(t, text, got, want)
		}
	}
	if _, err := ParseSwitch("yes"); err == nil {
		t.Error(`"yes" was accepted`)
	}
}
