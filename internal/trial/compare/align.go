package compare

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// aligned is a state whose generated names are those of the first clean run.
type aligned struct {
	*State
	// paired are the items that have a counterpart in that run, under its id. The others are extra.
	paired map[id]*item
	extra  []id
	rename *strings.Replacer
}

// align pairs the items of the same name, and then the rest by the likeness of their names.
// Of those, only such as mayPair allows are paired.
func align(s, first *State, mayPair func(own, theirs id) bool) aligned {
	a := aligned{State: s, paired: map[id]*item{}}
	for _, i := range s.ids() {
		if first.items[i] != nil {
			a.paired[i] = s.items[i]
		} else {
			a.extra = append(a.extra, i)
		}
	}
	type pair struct {
		own, theirs id
		likeness    int
	}
	var pairs []pair
	for _, theirs := range first.ids() {
		if a.paired[theirs] != nil {
			continue
		}
		for _, own := range a.extra {
			if own.kind == theirs.kind && mayPair(own, theirs) {
				pairs = append(pairs, pair{own, theirs, likeness(own.name, theirs.name) + sameFields(s.items[own], first.items[theirs])})
			}
		}
	}
	slices.SortStableFunc(pairs, func(x, y pair) int {
		return cmp.Or(y.likeness-x.likeness, first.items[x.theirs].age-first.items[y.theirs].age, s.items[x.own].age-s.items[y.own].age)
	})

	taken := map[id]bool{}
	names := map[string]string{}
	for _, p := range pairs {
		if taken[p.own] || a.paired[p.theirs] != nil {
			continue
		}
		taken[p.own] = true
		a.paired[p.theirs] = s.items[p.own]
		own := strings.Split(p.own.name, "/")
		theirs := strings.Split(p.theirs.name, "/")
		for n := range min(len(own), len(theirs)) {
			if own[n] != theirs[n] {
				names[own[n]] = theirs[n]
			}
		}
	}
	a.extra = slices.DeleteFunc(a.extra, func(i id) bool { return taken[i] })

	var replacements []string
	for _, name := range slices.SortedFunc(maps.Keys(names), func(x, y string) int { return cmp.Or(len(y)-len(x), cmp.Compare(x, y)) }) {
		replacements = append(replacements, name, names[name])
	}
	a.rename = strings.NewReplacer(replacements...)
	return a
}

// likeness counts whole words, as random ones may begin alike by chance.
func likeness(a, b string) (same int) {
	words := func(name string) []string {
		return strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("/-_.", r) })
	}
	x := words(a)
	y := words(b)
	for n := range min(len(x), len(y)) {
		if x[n] == y[n] {
			same++
		}
	}
	return same
}

func sameFields(a, b *item) (same int) {
	for p, v := range a.fields {
		if b.fields[p] == v {
			same++
		}
	}
	return same
}
