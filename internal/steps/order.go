package steps

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var nameToken = regexp.MustCompile(`[0-9]+|\pL+`)

// misorder is how the order of two steps may surprise a person.
type misorder int

const (
	asExpected misorder = iota
	byNumbers           // such as 1.10 before 1.9
	byWords             // such as 10-Zone before 10-app
)

// misordered lists the neighbours among a release's steps that a person would expect the other way round, for one cause.
func misordered(list []Step, cause misorder) (pairs [][2]Step) {
	list = slices.DeleteFunc(slices.Clone(list), func(s Step) bool { return s.Kind == HelmTest })
	for i := 1; i < len(list); i++ {
		first := list[i-1]
		second := list[i]
		if first.ID.Stage() == second.ID.Stage() && misorderOf(first.ID.Name(), second.ID.Name()) == cause {
			pairs = append(pairs, [2]Step{first, second})
		}
	}
	return pairs
}

const orderRule = "as only the first number of a name counts, and then the name letter by letter"

// checkOrder refuses numbers that say one order, while the steps would run in another.
func (l *loader) checkOrder(list []Step) {
	for _, pair := range misordered(list, byNumbers) {
		l.problems.Addf(pair[0].Path, 0, "would run before %s, %s; give them plain numbers such as 10 and 20", pair[1].ID.Name(), orderRule)
	}
}

// orderWarnings is for steps with the same number, of which the tree says no order.
func orderWarnings(list []Step) (warnings []string) {
	for _, pair := range misordered(list, byWords) {
		warnings = append(warnings, fmt.Sprintf("%s runs before %s, %s; if you meant another order, give them plain numbers such as 10 and 20",
			pair[0].ID, pair[1].ID, orderRule))
	}
	return warnings
}

// misorderOf says why a person would put a after b, although it runs first.
func misorderOf(a, b string) misorder {
	numberA := leadingNumber(a)
	numberB := leadingNumber(b)
	if compareNumbers(numberA, numberB) != 0 {
		// Whoever pads with zeros counts on the order of a listing, in which 015 stands between 01 and 02.
		return byNumbers.when(numberA > numberB && numberB[0] == '0')
	}
	x := tokensOf(a)
	y := tokensOf(b)
	for i := range min(len(x), len(y)) {
		numeric := leadingNumber(x[i]) != ""
		switch {
		case numeric != (leadingNumber(y[i]) != ""):
			return asExpected // People differ on whether a number goes before a word.
		case numeric && compareNumbers(x[i], y[i]) != 0:
			return byNumbers.when(compareNumbers(x[i], y[i]) > 0)
		case !numeric && x[i] != y[i]:
			return byWords.when(x[i] > y[i])
		}
	}
	if len(x) > len(y) && leadingNumber(x[len(y)]) != "" {
		return byNumbers
	}
	return byWords.when(len(x) > len(y))
}

func (m misorder) when(holds bool) misorder {
	if holds {
		return m
	}
	return asExpected
}

func tokensOf(name string) []string {
	if ext := path.Ext(name); leadingNumber(strings.TrimPrefix(ext, ".")) == "" {
		name = strings.TrimSuffix(name, ext)
	}
	return nameToken.FindAllString(strings.ToLower(name), -1)
}
