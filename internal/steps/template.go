package steps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Lookup finds a variable, as [os.LookupEnv] does.
type Lookup func(name string) (string, bool)

// Variables that the runner gives to scripts.
const (
	VarFromVersion   = "STEP_FROM_VERSION"
	VarToVersion     = "STEP_TO_VERSION"
	VarRelease       = "STEP_RELEASE"
	VarReleaseDir    = "STEP_RELEASE_DIR"
	VarStage         = "STEP_STAGE"
	VarID            = "STEP_ID"
	VarFile          = "STEP_FILE"
	VarAttempt       = "STEP_ATTEMPT"
	VarPreviousState = "STEP_PREVIOUS_STATE"
	VarHook          = "STEP_HOOK"
	VarWillPrepare   = "STEP_WILL_PREPARE"
	VarRollback      = "STEP_ROLLBACK"
	VarRegistry      = "STEP_REGISTRY"
	VarOutputFile    = "STEP_OUTPUT_FILE"
	VarValuesFile    = "STEP_VALUES_FILE"
	VarCluster       = "STEP_CLUSTER"
	VarContext       = "STEP_CONTEXT"
	VarKubeconfig    = "KUBECONFIG"
	VarOutputPrefix  = "STEP_OUT_"
)

// Template is text in which ${VAR} stands for a variable, and $${ for a literal ${.
type Template string

var placeholder = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)

// Expand replaces the variables. An unset one is an error. Values are not expanded again.
func (t Template) Expand(env Lookup) (string, error) {
	var first error
	expanded := placeholder.ReplaceAllStringFunc(string(t), func(match string) string {
		if match == "$${" {
			return "${"
		}
		name, closed := strings.CutSuffix(match[2:], "}")
		value, set := env(name)
		switch {
		case first != nil:
		case !closed || !variableName.MatchString(name):
			first = fmt.Errorf("%.60q is not of the form ${NAME}; write $${ for a literal ${", match)
		case !set && name == VarCluster:
			first = fmt.Errorf("%s is not known; give --cluster-name, or a kubeconfig with a context", name)
		case !set:
			first = fmt.Errorf("variable %s is not set", name)
		}
		return value
	})
	return expanded, first
}

// check finds unset variables early, allowing for those that exist only once a script starts.
func (t Template) check(env Lookup) error {
	later := []string{
		VarFromVersion, VarToVersion, VarRelease, VarReleaseDir, VarStage, VarID, VarFile,
		VarAttempt, VarPreviousState, VarHook, VarWillPrepare, VarRollback, VarRegistry, VarOutputFile, VarValuesFile, VarKubeconfig,
	}
	_, err := t.Expand(func(name string) (string, bool) {
		value, set := env(name)
		return value, set || slices.Contains(later, name)
	})
	return err
}
