package script

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// environment is the variables that a script gets.
type environment map[string]string

func (d *Driver) environment(a driver.Attempt) (environment, error) {
	env := environment{}
	for _, entry := range d.Environ {
		// Outputs of an enclosing run of step are not this upgrade's.
		if name, value, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, steps.VarOutputPrefix) {
			env[name] = value
		}
	}
	u := a.Upgrade
	move := u
	if a.Step.Of != "" {
		move = u.Forward()
	}
	maps.Copy(env, environment{
		steps.VarFromVersion:   move.From.Version.String(),
		steps.VarToVersion:     move.To.Version.String(),
		steps.VarRelease:       move.To.Version.Release().String(),
		steps.VarReleaseDir:    "",
		steps.VarStage:         string(a.Step.Origin().Stage()),
		steps.VarID:            string(a.Step.Origin()),
		steps.VarFile:          absolute(a.Step.Path),
		steps.VarAttempt:       "",
		steps.VarPreviousState: string(a.Previous),
		steps.VarHook:          string(a.Task.Hook),
		steps.VarWillPrepare:   "",
		steps.VarRollback:      "",
		steps.VarRegistry:      string(move.Images.To()),
		steps.VarOutputFile:    d.scratch.path(outputsFile),
		steps.VarValuesFile:    d.scratch.path(valuesFile),
		steps.VarCluster:       d.Settings.Cluster(),
		steps.VarKubeconfig:    d.scratch.path(kubeconfigFile),
	})
	if a.Task.Hook == steps.HookCheck {
		env[steps.VarWillPrepare] = strconv.FormatBool(a.WillPrepare)
	}
	if u.RollsBack() {
		env[steps.VarRollback] = "true"
	}
	if home := a.Release.Home(a.Step); home != nil {
		env[steps.VarRelease] = home.Name
		env[steps.VarReleaseDir] = absolute(home.Dir)
	}
	if s := u.Step(a.Step.ID); s != nil {
		env[steps.VarAttempt] = strconv.Itoa(s.Attempts)
	}
	for key, value := range u.Outputs(a.Step.ID) {
		env[steps.VarOutputPrefix+key] = value
	}

	// All are expanded against the same variables, so their order cannot matter.
	added := environment{}
	for name, template := range d.Settings.Env {
		var err error
		if added[name], err = template.Expand(d.forTemplates(env)); err != nil {
			return nil, fmt.Errorf("env %s: %w", name, err)
		}
	}
	maps.Copy(env, added)
	return env, nil
}

// forTemplates also knows the context. Scripts are not given that, as it would aim a step that they start at it.
func (d *Driver) forTemplates(env environment) steps.Lookup {
	return func(name string) (string, bool) {
		if name == steps.VarContext {
			return d.Settings.Context()
		}
		value, set := env[name]
		return value, set
	}
}

func absolute(path string) string {
	if resolved, err := filepath.Abs(path); err == nil && path != "" {
		return resolved
	}
	return path
}
