// Package expression has the CEL conditions that users write: about an object, and about where a step runs.
package expression

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
)

// costLimit is the API server's own for one validation rule. It stands for about a tenth of a second.
const costLimit = 1_000_000

// Condition is a compiled expression over the variable "object".
type Condition struct {
	text    string
	program cel.Program
}

// Compile checks an expression. Its error is one line. Messages name it as it was written.
func Compile(text, written string) (*Condition, error) {
	env, err := newEnv(cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)))
	if err != nil {
		return nil, err
	}
	program, err := compile(env, text, `"object"`)
	if err != nil {
		return nil, err
	}
	return &Condition{text: strings.Join(strings.Fields(written), " "), program: program}, nil
}

func newEnv(variables ...cel.EnvOption) (*cel.Env, error) {
	return cel.NewEnv(append(variables, cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings())...)
}

func compile(env *cel.Env, text, variables string, options ...cel.ProgramOption) (cel.Program, error) {
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, invalid(issues, variables)
	}
	if out := ast.OutputType(); out != cel.BoolType && out != cel.DynType {
		return nil, fmt.Errorf("the expression gives a %s, not true or false", out)
	}
	return env.Program(ast, append(options, cel.CostLimit(costLimit))...)
}

func invalid(issues *cel.Issues, variables string) error {
	first := issues.Errors()[0]
	why := strings.TrimSuffix(first.Message, " (in container '')")
	return fmt.Errorf("not a valid CEL expression over %s: %s, at character %d", variables, why, first.Location.Column()+1)
}

func (c *Condition) String() string { return c.text }

// ErrAbsent is an expression that reads something that the object does not have, or not yet.
var ErrAbsent = errors.New("absent")

// Holds evaluates the condition. Unless its error is [ErrAbsent], waiting will not mend it.
func (c *Condition) Holds(object map[string]any) (bool, error) {
	value, _, err := c.program.Eval(map[string]any{"object": object})
	if isAbsence(err) {
		return false, fmt.Errorf("%w: %s", ErrAbsent, err.Error())
	} else if err != nil {
		return false, fmt.Errorf("%q cannot be evaluated: %w", c.text, err)
	}
	holds, isBool := value.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("%q gives a %s, not true or false", c.text, value.Type().TypeName())
	}
	return holds, nil
}

func isAbsence(err error) bool {
	return err != nil && (strings.HasPrefix(err.Error(), "no such key") || strings.HasPrefix(err.Error(), "index out of"))
}
