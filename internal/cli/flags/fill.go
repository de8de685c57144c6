package flags

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/plan"
)

// Variable is the name of a flag's variable.
func Variable(flag string) string {
	return "STEP_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Fill gives each flag that was not set the CI system's input, or else its variable.
func Fill(set *pflag.FlagSet, system ci.System, env ci.Environment) error {
	var errs []error
	set.VisitAll(func(flag *pflag.Flag) {
		v, ours := flag.Value.(*Value)
		if !ours || v.given {
			return
		}
		source := "input " + flag.Name
		text := system.Input(flag.Name)
		if text == "" {
			source = Variable(flag.Name)
			text = env.Get(source)
		}
		if err := v.Set(text); err != nil && !v.SharesVariable {
			errs = append(errs, plan.Usagef("%s: %v", source, err))
		}
	})
	return errors.Join(errs...)
}

// Default gives a flag a value, unless it has one. A set that lacks the flag stays as it is.
func Default(set *pflag.FlagSet, name, text string) error {
	if flag := set.Lookup(name); flag != nil && flag.Value.String() == "" {
		return flag.Value.Set(text)
	}
	return nil
}
