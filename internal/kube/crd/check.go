package crd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	apivalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Checker holds objects to a new schema with the API server's own code.
type Checker struct {
	from, to     *structural.Structural
	byFrom, byTo func() validator
}

// Checker reads the two schemas.
func (t Transition) Checker() (*Checker, error) {
	from, err := t.From.parse()
	if err != nil {
		return nil, fmt.Errorf("the schema of %s cannot be read: %w", t.From.Name, err)
	}
	to, err := t.To.parse()
	if err != nil {
		return nil, fmt.Errorf("the new schema of %s cannot be read: %w", t.To.Name, err)
	}
	// Compiling a schema's rules takes a while, and the old ones matter only if the new ones reject something.
	return &Checker{
		from:   from,
		to:     to,
		byFrom: sync.OnceValue(func() validator { return newValidator(from) }),
		byTo:   sync.OnceValue(func() validator { return newValidator(to) }),
	}, nil
}

// Dropped lists the fields that an object would lose. Its status does not count, nor do values that equal their old defaults.
func (c *Checker) Dropped(object map[string]any) []string {
	own := c.withoutDefaults(object)
	removeEmpty(own)
	return pruning.PruneWithOptions(own, c.to, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

// Rejected lists what the new schema would refuse in an object, and the old one takes. It names fields, and never their values.
func (c *Checker) Rejected(ctx context.Context, object map[string]any) []string {
	faults := c.byTo().faults(ctx, object)
	if len(faults) == 0 {
		return nil
	}
	before := c.byFrom().faults(ctx, object)
	despiteDefaults := c.byTo().faults(ctx, c.withoutDefaults(object))
	var rejected []string
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		if before[key] == "" && despiteDefaults[key] != "" {
			rejected = append(rejected, faults[key])
		}
	}
	return rejected
}

func (c *Checker) withoutDefaults(object map[string]any) map[string]any {
	own := runtime.DeepCopyJSON(object)
	delete(own, "status")
	removeDefaults(own, c.from)
	return own
}

func removeDefaults(node any, s *structural.Structural) {
	if s == nil {
		return
	}
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			removeDefaults(item, s.Items)
		}
	case map[string]any:
		for name, value := range node {
			if fieldSchema := fieldOf(s, name); isDefault(value, fieldSchema) {
				delete(node, name)
			} else {
				removeDefaults(value, fieldSchema)
			}
		}
	}
}

// isDefault counts the defaults that the server fills in within a default.
func isDefault(value any, s *structural.Structural) bool {
	if s == nil || s.Default.Object == nil {
		return false
	}
	whole := runtime.DeepCopyJSONValue(s.Default.Object)
	defaulting.Default(whole, s)
	return equality.Semantic.DeepEqual(value, whole)
}

// removeEmpty takes out the nulls, lists and maps that hold nothing, as Go's clients write them for fields that nobody has set.
func removeEmpty(node any) (empty bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			removeEmpty(item)
		}
		return len(node) == 0
	case map[string]any:
		maps.DeleteFunc(node, func(_ string, value any) bool { return removeEmpty(value) })
		return len(node) == 0
	}
	return node == nil
}

type validator struct {
	schema *structural.Structural
	values apivalidation.SchemaValidator
	rules  *cel.Validator // nil if it has none
}

func newValidator(s *structural.Structural) validator {
	return validator{
		schema: s,
		values: apivalidation.NewSchemaValidatorFromOpenAPI(s.ToKubeOpenAPI()),
		rules:  cel.NewValidator(s, true, celconfig.PerCallLimit),
	}
}

// faultKey is the same for one fault under two schemas, however each words it.
type faultKey string

func (v validator) faults(ctx context.Context, object map[string]any) map[faultKey]string {
	stored := runtime.DeepCopyJSON(object)
	pruning.Prune(stored, v.schema, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(stored, v.schema)
	defaulting.Default(stored, v.schema)
	errs := append(apivalidation.ValidateCustomResource(nil, stored, v.values), listtype.ValidateListSetsAndMaps(nil, v.schema, stored)...)
	// The object is its own old state, as in an update that changes nothing.
	byRules, _ := v.rules.Validate(ctx, nil, v.schema, stored, stored, celconfig.RuntimeCELCostBudget)
	faults := map[faultKey]string{}
	for _, err := range append(errs, byRules...) {
		if err.Field != "status" && !strings.HasPrefix(err.Field, "status.") {
			faults[faultKey(err.Field+" "+string(err.Type))] = describe(err)
		}
	}
	return faults
}

func describe(err *field.Error) string {
	place := cmp.Or(strings.TrimPrefix(err.Field, "<nil>"), "the object")
	if err.Type == field.ErrorTypeRequired {
		return place + " is required"
	}
	return place + " is not valid"
}
