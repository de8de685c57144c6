package compare

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// This file compares texts that have times or random parts in them.

var (
	timeForm = regexp.MustCompile(`(20\d\d)[-/.]?(\d\d)[-/.]?(\d\d)(?:[Tt_ .-]?\d\d[-:.]?\d\d(?:[-:.]?\d\d(?:[.,]\d+)?)?[Zz]?)?|\d\d:\d\d:\d\d|\d{10,19}`)
	// bookkeeping matches what an object's dump says of how it came to be.
	bookkeeping = regexp.MustCompile(`\b(generation|observedGeneration|resourceVersion)("?: "?)\d+`)
	pemBlock    = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----`)
)

// withoutTimes hides each time of day, and each date and Unix time within a day of the test.
func withoutTimes(text string, now time.Time) string {
	const margin = 48 * time.Hour // A day, in any zone.
	return timeForm.ReplaceAllStringFunc(text, func(match string) string {
		at := now
		if date := timeForm.FindStringSubmatch(match); date[1] != "" {
			at, _ = time.Parse("20060102", date[1]+date[2]+date[3])
		} else if !strings.Contains(match, ":") {
			seconds, _ := strconv.ParseInt(match[:10], 10, 64)
			at = time.Unix(seconds, 0)
		}
		if at.Sub(now).Abs() < margin {
			return "<time>"
		}
		return match
	})
}

// fits reports whether a text has the form that some others share: as many words, and the same ones where they agree.
// So a line that is written twice shows, even if it has a random part.
func fits(text string, others []string) bool {
	split := func(text string) []string {
		return strings.Fields(pemBlock.ReplaceAllStringFunc(text, func(block string) string { return strings.Join(strings.Fields(block), "") }))
	}
	var lists [][]string
	for _, other := range others {
		lists = append(lists, split(other))
		if !utf8.ValidString(other) || len(lists[0]) != len(lists[len(lists)-1]) {
			return true
		}
	}
	words := split(text)
	if len(words) != len(lists[0]) {
		return false
	}
	for n, word := range lists[0] {
		if word != words[n] && !slices.ContainsFunc(lists, func(list []string) bool { return list[n] != word }) {
			return false
		}
	}
	return true
}

// aboutAsLong reports whether a text has the length of some others, as far as they agree on one.
// So a random value shows that is empty, or was added twice. The slack is for encoded numbers, and for characters that were filtered out.
func aboutAsLong(text string, others []string) bool {
	least := len(others[0])
	most := len(others[0])
	for _, other := range others {
		least = min(least, len(other))
		most = max(most, len(other))
	}
	slack := max(2, most/50) + 3*(most-least)
	return len(text) >= least-slack && len(text) <= most+slack && (text != "" || least == 0)
}

// margins counts the bytes that all texts have in common at their start, and at their end.
func margins(texts []string) (start, end int) {
	shortest := len(slices.MinFunc(texts, func(a, b string) int { return len(a) - len(b) }))
	same := func(at func(text string) byte) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return at(text) != at(texts[0]) })
	}
	for start < shortest && same(func(text string) byte { return text[start] }) {
		start++
	}
	for start+end < shortest && same(func(text string) byte { return text[len(text)-1-end] }) {
		end++
	}
	return start, end
}

// looksRandom tells two samples of a password from two readings of a clock or a counter, which differ in few places.
func looksRandom(a, b string) bool {
	const enough = 6
	differing := 0
	for n := range min(len(a), len(b)) {
		if a[n] != b[n] {
			differing++
		}
	}
	return differing >= enough
}

var number = regexp.MustCompile(`[0-9]+`)

// sameButRevision reports whether two texts differ only where each has the revision that a Helm release has in its own state.
func sameButRevision(text, other string, own, others map[id]int) bool {
	numbers := number.FindAllString(text, -1)
	otherNumbers := number.FindAllString(other, -1)
	if number.ReplaceAllString(text, "0") != number.ReplaceAllString(other, "0") {
		return false
	}
	pairs := map[[2]string]bool{}
	for release, revision := range own {
		pairs[[2]string{strconv.Itoa(revision), strconv.Itoa(others[release])}] = true
	}
	for n := range numbers {
		if numbers[n] != otherNumbers[n] && !pairs[[2]string{numbers[n], otherNumbers[n]}] {
			return false
		}
	}
	return true
}
