package expression_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps/expression"
)

func TestAConditionHoldsWaitsOrFails(t *testing.T) {
	object := map[string]any{"phase": "Done", "count": int64(2), "items": []any{}}
	for text, want := range map[string]string{
		`object.phase == "Done"`:       "true",
		`object.count > 2.5`:           "false",
		`object.?ready.orValue(false)`: "false",
		`object.ready`:                 "absent",
		`object.items[0] == 1`:         "absent",
		`object.phase`:                 `"as written" gives a string, not true or false`,
		`object.count / 0 == 1`:        `"as written" cannot be evaluated: division by zero`,
	} {
		condition, err := expression.Compile(text, "as written")
		if err != nil {
			t.Fatal(err)
		}
		holds, err := condition.Holds(object)
		got := fmt.Sprint(holds)
		if errors.Is(err, expression.ErrAbsent) {
			got = "absent"
		} else if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestABadExpressionIsRefusedInOneLine(t *testing.T) {
	for text, want := range map[string]string{
		`object.a ==`:  "not a valid CEL expression",
		`self.a == 1`:  "undeclared reference to 'self', at character 1",
		`size(object)`: "gives a int, not true or false",
	} {
		_, err := expression.Compile(text, text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}
