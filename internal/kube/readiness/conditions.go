package readiness

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// condition is one entry of status.conditions. The zero value is one that the object lacks.
type condition struct {
	name, status, reason, message, updated string
	generation                             int64 // 0 if it names none
}

func (c condition) exists() bool  { return c.name != "" }
func (c condition) isTrue() bool  { return strings.EqualFold(c.status, "true") }
func (c condition) isFalse() bool { return strings.EqualFold(c.status, "false") }

func (c condition) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.name, c.status, strings.TrimSpace(c.reason+" "+c.message)), ": ")
}

// conditionsOf reads conditions in the shapes that operators write: a list, in which a later entry
// of a type wins, or a map by type; with a status that is text or a boolean.
func conditionsOf(u *unstructured.Unstructured) map[string]condition {
	conditions := map[string]condition{}
	add := func(name string, entry any) {
		fields, _ := entry.(map[string]any)
		field := func(key string) string {
			if fields[key] == nil {
				return ""
			}
			return fmt.Sprint(fields[key])
		}
		if field("type") != "" {
			name = field("type")
		}
		generation, _ := generationOf(fields["observedGeneration"])
		if field("status") != "" {
			conditions[name] = condition{name, field("status"), field("reason"), field("message"), field("lastUpdateTime"), generation}
		}
	}
	switch all, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions"); all := all.(type) {
	case []any:
		for _, entry := range all {
			add("", entry)
		}
	case map[string]any:
		for name, entry := range all {
			add(name, entry)
		}
	}
	return conditions
}

// generationOf reads an observedGeneration, which some operators write as text.
func generationOf(value any) (generation int64, found bool) {
	generation, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return generation, err == nil
}
