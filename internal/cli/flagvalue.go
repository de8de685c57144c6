package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// value is a flag for which an empty value means unset. Tekton and GitHub pass every
// param, given or not.
type value struct {
	kind   string // shown in help
	text   string // the default, then what was given
	given  bool
	accept func(text string) error
	// sharesVariable is set for a flag whose variable another command reads in another way. A value that does not fit is left to that one.
	sharesVariable bool
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return v.kind }

func (v *value) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	v.text, v.given = text, true
	return v.accept(text)
}

func textValue(kind string, field *string) *value {
	return &value{kind: kind, text: *field, accept: func(text string) error { *field = text; return nil }}
}

func choiceValue[T ~string](field *T, choices ...T) *value {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	*field = choices[0]
	return &value{kind: strings.Join(names, "|"), text: names[0], accept: func(text string) error {
		choice := T(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains(choices, choice) {
			return fmt.Errorf("expected %s", strings.Join(names, " or "))
		}
		*field = choice
		return nil
	}}
}

func durationValue(field *time.Duration, least, most time.Duration) *value {
	v := &value{kind: "duration", accept: func(text string) (err error) {
		if *field, err = steps.ParseDuration(text); err == nil && (*field < least || *field > most) {
			return fmt.Errorf("expected from %s to %s", least, most)
		}
		return err
	}}
	if *field != 0 {
		v.text = field.String()
	}
	return v
}

func addSwitch(set *pflag.FlagSet, field *bool, name, usage string) {
	v := &value{kind: "bool", accept: func(text string) (err error) {
		if *field, err = strconv.ParseBool(strings.ToLower(strings.TrimSpace(text))); err != nil {
			return errors.New("expected true or false")
		}
		return nil
	}}
	set.VarPF(v, name, "", usage).NoOptDefVal = "true"
}

func variableOf(flag string) string {
	return "STEP_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fillFlags gives each flag that was not set its action input, or else its variable.
func (a *app) fillFlags(set *pflag.FlagSet) error {
	var errs []error
	set.VisitAll(func(flag *pflag.Flag) {
		v, ours := flag.Value.(*value)
		if !ours || v.given {
			return
		}
		source, text := variableOf(flag.Name), a.getenv(variableOf(flag.Name))
		if a.asAction && a.job.Input(flag.Name) != "" {
			source, text = "input "+flag.Name, a.job.Input(flag.Name)
		}
		if err := v.Set(text); err != nil && !v.sharesVariable {
			errs = append(errs, plan.Usagef("%s: %v", source, err))
		}
	})
	return errors.Join(errs...)
}
