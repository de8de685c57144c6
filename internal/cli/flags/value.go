// Package flags has the flags that commands share, and the kinds of value that a flag can have.
package flags

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/steps"
)

// Value is a flag for which an empty value means unset. Tekton and GitHub pass every param, given or not.
type Value struct {
	kind   string // shown in help
	text   string // the default, then what was given
	given  bool
	accept func(text string) error
	// SharesVariable is set for a flag whose variable another command reads in another way. A value that does not fit is left to that one.
	SharesVariable bool
}

// String implements [pflag.Value].
func (v *Value) String() string { return v.text }

// Type implements [pflag.Value].
func (v *Value) Type() string { return v.kind }

// Set implements [pflag.Value].
func (v *Value) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	v.text = text
	v.given = true
	return v.accept(text)
}

// Showing names the default for the help.
func (v *Value) Showing(text string) *Value {
	v.text = text
	return v
}

// Func is a value that is handed to accept each time that it is given.
func Func(kind string, accept func(text string) error) *Value {
	return &Value{kind: kind, accept: accept}
}

// Parsed is a value that parse turns into the field's type.
func Parsed[T any](kind string, field *T, parse func(text string) (T, error)) *Value {
	return Func(kind, func(text string) error {
		parsed, err := parse(text)
		if err != nil {
			return err
		}
		*field = parsed
		return nil
	})
}

// Text is a value that is taken as it is. The field has the default.
func Text(kind string, field *string) *Value {
	return Parsed(kind, field, func(text string) (string, error) { return text, nil }).Showing(*field)
}

// Repeated collects each value that is given.
func Repeated(kind string, field *[]string) *Value {
	return Func(kind, func(text string) error {
		*field = append(*field, text)
		return nil
	})
}

// Lines collects each line of each value that is given.
func Lines(kind string, field *[]string) *Value {
	return Func(kind, func(text string) error {
		*field = append(*field, ci.NonEmptyLines(text)...)
		return nil
	})
}

// Number is a whole number from least up. The complaint is the error for anything else.
func Number(field *int, least int, complaint string) *Value {
	return Parsed("number", field, func(text string) (int, error) {
		number, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || number < least {
			return 0, errors.New(complaint)
		}
		return number, nil
	})
}

// choice is one of some words. The field has the default.
func choice[T ~string](field *T, choices ...T) *Value {
	names := make([]string, len(choices))
	for i, word := range choices {
		names[i] = string(word)
	}
	return Parsed(strings.Join(names, "|"), field, func(text string) (T, error) {
		word := T(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains(choices, word) {
			return "", fmt.Errorf("expected %s", strings.Join(names, " or "))
		}
		return word, nil
	}).Showing(string(*field))
}

// duration is a length of time within limits. The field has the default.
func duration(field *time.Duration, least, most time.Duration) *Value {
	v := Parsed("duration", field, func(text string) (time.Duration, error) {
		d, err := steps.ParseDuration(text)
		if err == nil && (d < least || d > most) {
			return 0, fmt.Errorf("expected from %s to %s", least, most)
		}
		return d, err
	})
	if *field == 0 {
		return v
	}
	return v.Showing(field.String())
}

// AddSwitch adds a flag that is true when it stands alone.
func AddSwitch(set *pflag.FlagSet, field *bool, name, usage string) *Value {
	v := Parsed("bool", field, ci.ParseSwitch)
	set.VarPF(v, name, "", usage).NoOptDefVal = "true"
	return v
}
