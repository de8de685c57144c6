package expression

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/step-upgrade/step/internal/steps/values"
)

// This file has the expression of a step's option "if".

const ifVariables = `"values" and "upgrade"`

func ifFacts() []values.Fact {
	return []values.Fact{values.From, values.To, values.Release, values.Cluster}
}

// If is a parsed expression over the variables "values" and "upgrade".
type If struct {
	text string
	// Reads are the values that it names.
	Reads []Read
}

// Read is a value that an [If] names.
type Read struct {
	Path []string
	// OnlyTested is set for has(), which does not look at the value.
	OnlyTested bool
}

func (c *If) String() string { return c.text }

// ParseIf checks all that can be checked without the values.
func ParseIf(text string) (*If, error) {
	switch {
	case text == "":
		return nil, errors.New("needs an expression, such as values.metrics.enabled")
	case strings.Contains(text, "${"):
		return nil, errors.New("takes no placeholders; write values.a.b, without ${}")
	}
	env, err := ifEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, invalid(issues, ifVariables)
	}
	c := &If{text: text}
	for _, name := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		read, end := readFrom(name)
		switch values.Source(name.AsIdent()) {
		case values.FromValues:
			c.Reads = append(c.Reads, read)
		case values.FromUpgrade:
			err = checkFact(read, end)
		case values.FromOutputs:
			err = errors.New("cannot read outputs, as the plan is made before any step runs")
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = compile(env, text, ifVariables)
	return c, err
}

// readFrom follows a variable through the fields that are taken of it. It also returns the last of those.
func readFrom(variable ast.NavigableExpr) (read Read, end ast.NavigableExpr) {
	for end = variable; ; {
		parent, found := end.Parent()
		if !found {
			return read, end
		}
		key, isField := fieldOf(parent)
		if !isField {
			return read, end
		}
		read.Path = append(read.Path, key)
		read.OnlyTested = parent.Kind() == ast.SelectKind && parent.AsSelect().IsTestOnly()
		end = parent
	}
}

// fieldOf is the key of a.key, a.?key or a["key"].
func fieldOf(e ast.Expr) (key string, isField bool) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().FieldName(), true
	}
	if !calls(e, operators.OptSelect, operators.Index, operators.OptIndex) {
		return "", false
	}
	literal, isText := e.AsCall().Args()[1].AsLiteral().(types.String)
	return string(literal), isText
}

func calls(e ast.Expr, functions ...string) bool {
	return e.Kind() == ast.CallKind && slices.Contains(functions, e.AsCall().FunctionName())
}

func checkFact(read Read, end ast.NavigableExpr) error {
	if len(read.Path) != 1 || !slices.Contains(ifFacts(), values.Fact(read.Path[0])) {
		return errors.New("an upgrade has upgrade.from, upgrade.to, upgrade.release and upgrade.cluster")
	}
	parent, found := end.Parent()
	ordered := found && calls(parent, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals)
	if ordered && values.Fact(read.Path[0]) != values.Cluster {
		return fmt.Errorf(`upgrade.%s is text, in which v1.10 comes before v1.9; for a range of versions, use the option "from"`, read.Path[0])
	}
	return nil
}

func factVariable(fact values.Fact) string { return string(values.FromUpgrade) + "." + string(fact) }

func ifEnv(more ...cel.EnvOption) (*cel.Env, error) {
	more = append(more, cel.Variable(string(values.FromValues), cel.MapType(cel.StringType, cel.DynType)))
	for _, fact := range ifFacts() {
		more = append(more, cel.Variable(factVariable(fact), cel.StringType))
	}
	return newEnv(more...)
}

// BoundIf is an [If] with a release's values.
type BoundIf struct {
	program   cel.Program
	variables map[string]any
}

// Bind declares each value that is named with the type that it has. So true == "true" is an error, where CEL would call it false.
func (c *If) Bind(all *values.Value) (*BoundIf, error) {
	bound := &BoundIf{variables: map[string]any{string(values.FromValues): map[string]any{}}}
	if all != nil {
		bound.variables[string(values.FromValues)] = all.Plain()
	}
	var typed []cel.EnvOption
	for _, read := range c.Reads {
		value := all.At(read.Path...)
		if value == nil || strings.Contains(strings.Join(read.Path, ""), ".") {
			continue
		}
		if kind := scalarType(value.Plain()); kind != nil {
			name := strings.Join(append([]string{string(values.FromValues)}, read.Path...), ".")
			typed = append(typed, cel.Variable(name, kind))
			bound.variables[name] = value.Plain()
		}
	}
	env, err := ifEnv(typed...)
	if err != nil {
		return nil, err
	}
	bound.program, err = compile(env, c.text, "these values", cel.EvalOptions(cel.OptPartialEval))
	return bound, err
}

func scalarType(plain any) *cel.Type {
	switch plain.(type) {
	case bool:
		return cel.BoolType
	case string:
		return cel.StringType
	case int64:
		return cel.IntType
	case float64:
		return cel.DoubleType
	}
	return nil
}

// Answer is what an [If] comes to.
type Answer int

// The answers.
const (
	// Depends is the answer while that turns on a fact which is not known.
	Depends Answer = iota
	Yes
	No
)

// Evaluate takes the facts that are known. Its error quotes no value, and is [ErrAbsent] for one that is not set.
func (b *BoundIf) Evaluate(facts map[values.Fact]string) (Answer, error) {
	given := maps.Clone(b.variables)
	var unknown []*cel.AttributePatternType
	for _, fact := range ifFacts() {
		text, known := facts[fact]
		given[factVariable(fact)] = text
		if !known {
			unknown = append(unknown, cel.AttributePattern(factVariable(fact)))
		}
	}
	variables, err := cel.PartialVars(given, unknown...)
	if err != nil {
		return Depends, err
	}
	value, _, err := b.program.Eval(variables)
	switch {
	case isAbsence(err):
		return Depends, ErrAbsent
	case err != nil:
		cause, _, _ := strings.Cut(err.Error(), ":")
		return Depends, fmt.Errorf("cannot be evaluated: %s", quoted.ReplaceAllString(cause, "…"))
	case types.IsUnknown(value):
		return Depends, nil
	case value == types.True:
		return Yes, nil
	case value == types.False:
		return No, nil
	}
	return Depends, fmt.Errorf("the expression gives a %s, not true or false", value.Type().TypeName())
}

// quoted matches the part of CEL's own errors that may repeat a value.
var quoted = regexp.MustCompile(`(?s)["'0-9].*`)
