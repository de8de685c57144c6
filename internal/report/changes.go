package report

import (
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/change"
)

// previewText has a line for each change, a count of the objects that stay as they are, and then the diffs.
func previewText(changes []change.Change) string {
	var summary, diffs strings.Builder
	unchanged := 0
	for _, c := range changes {
		if c.IsNone() {
			unchanged++
			continue
		}
		fmt.Fprintln(&summary, c)
		if c.Diff != "" {
			fmt.Fprintf(&diffs, "--- %s\n%s", c.Object, c.Diff)
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&summary, "%d unchanged\n", unchanged)
	}
	return summary.String() + diffs.String()
}
