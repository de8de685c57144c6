package steps

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

var nameToken = regexp.MustCompile(`[0-9]+|\pL+`)

// orderWarnings names the neighbours among a release's steps that a person would expect the other way round.
func orderWarnings(list []Step) []string {
	var warnings []string
	for i := 1; i < len(list); i++ {
		first := list[i-1].ID
		second := list[i].ID
		if first.Stage() == second.Stage() && looksLater(first.Name(), second.Name()) {
			warnings = append(warnings, fmt.Sprintf("%s runs before %s, as only the first number of a name counts, and then the name letter by letter; "+
				"if you meant another order, give them plain numbers such as 10 and 20", first, second))
		}
	}
	return warnings
}

// looksLater reports whether a person would put a after b, although it runs first.
func looksLater(a, b string) bool {
	numberA := leadingNumber(a)
	numberB := leadingNumber(b)
	if compareNumbers(numberA, numberB) != 0 {
		// Whoever pads with zeros counts on the order of a listing, in which 015 stands between 01 and 02.
		return numberA > numberB && numberB[0] == '0'
	}
	tokens := func(name string) []string {
		if ext := path.Ext(name); leadingNumber(strings.TrimPrefix(ext, ".")) == "" {
			name = strings.TrimSuffix(name, ext)
		}
		return nameToken.FindAllString(strings.ToLower(name), -1)
	}
	x := tokens(a)
	y := tokens(b)
	for i := range min(len(x), len(y)) {
		order := cmp.Compare(x[i], y[i])
		if numeric := leadingNumber(x[i]) != ""; numeric != (leadingNumber(y[i]) != "") {
			return false // People differ on whether a number goes before a word.
		} else if numeric {
			order = compareNumbers(x[i], y[i])
		}
		if order != 0 {
			return order > 0
		}
	}
	return len(x) > len(y)
}
