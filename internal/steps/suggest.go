package steps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest ends a message about an unknown word. It names the candidate that the word was probably
// meant to be, or else lists the candidates if they are few.
func Suggest[T ~string](word T, candidates []T) string {
	const few = 20
	var best T
	for _, candidate := range candidates {
		if !resembles(stem(string(word)), stem(string(candidate))) {
			continue
		}
		if best == "" || distance(string(word), string(candidate)) < distance(string(word), string(best)) {
			best = candidate
		}
	}
	if best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	if len(candidates) == 0 || len(candidates) > few {
		return ""
	}
	names := make([]string, len(candidates))
	for i, candidate := range candidates {
		names[i] = string(candidate)
	}
	return "; expected one of: " + strings.Join(names, ", ")
}

// stem leaves out what many names share: a stage or a prefix, and an extension.
func stem(name string) string {
	name = strings.ToLower(path.Base(name))
	return strings.TrimSuffix(name, path.Ext(name))
}

func resembles(word, candidate string) bool {
	const telling = 4 // letters at the start
	x := strings.TrimLeft(word, "0123456789-_")
	y := strings.TrimLeft(candidate, "0123456789-_")
	return IsTypo(word, candidate) || distance(word, candidate) <= min(len(x), len(y))/3 ||
		(x != "" && x == y) || (min(len(x), len(y)) >= telling && x[:telling] == y[:telling])
}

// IsTypo reports whether two words differ by one letter, or only in the order of their letters.
func IsTypo(a, b string) bool {
	return distance(a, b) <= 1 || slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

func distance(a, b string) int {
	const longest = 300 // beyond any valid word; keeps the comparison quick
	return levenshtein.ComputeDistance(strings.ToLower(a[:min(len(a), longest)]), strings.ToLower(b))
}
