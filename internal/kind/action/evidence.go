package action

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps/expression"
)

// This file shows why a condition of a Wait is not true.

var fieldOfObject = regexp.MustCompile(`\bobject((?:\.\??\w+)+)(\()?`)

// stateFor shows the fields that an expression reads, but for a Secret's.
func stateFor(condition *expression.Condition, live *unstructured.Unstructured) string {
	const longest = 300
	var facts []string
	for _, m := range fieldOfObject.FindAllStringSubmatch(condition.String(), -1) {
		path := strings.Split(strings.ReplaceAll(m[1], "?", ""), ".")[1:]
		if m[2] != "" {
			path = path[:len(path)-1] // That is a function.
		}
		text := "not set"
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			encoded, _ := json.Marshal(value) // It came from JSON.
			// Cutting it short could leave half of a value, which no mask would know.
			text = string(encoded)
			if len(text) > longest || live.GetKind() == "Secret" {
				text = summary(value)
			}
		}
		fact := strings.Join(path, ".") + " is " + text
		if len(path) > 0 && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	if facts == nil {
		return ""
	}
	return "; " + strings.Join(facts, ", ")
}

// summary stands for a field that is not shown. Of conditions, it has the types and their statuses.
func summary(value any) string {
	items, _ := value.([]any)
	var conditions []string
	for _, item := range items {
		if condition, _ := item.(map[string]any); kube.Text(condition, "type") != "" {
			conditions = append(conditions, kube.Text(condition, "type")+"="+kube.Text(condition, "status"))
		}
	}
	return cmp.Or(strings.Join(conditions, " "), "set")
}
