// Package prose words lists for people.
package prose

import (
	"fmt"
	"slices"
	"strings"
)

// FirstFew cuts a list to its first items. If there are more, a last item says how many.
func FirstFew(items []string, shown int) []string {
	if len(items) <= shown {
		return items
	}
	return append(slices.Clip(items[:shown]), fmt.Sprintf("and %d more", len(items)-shown))
}

// List is [FirstFew] as one text, such as "a, b, and 3 more".
func List(texts []string, shown int) string { return strings.Join(FirstFew(texts, shown), ", ") }
