package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds known spellings in a text, in a time that does not grow with their number.

const (
	// shortest keeps values such as "1" from garbling every message.
	shortest = 4
	// longest is the size of the pieces in which a long spelling is looked for.
	longest = 256
	// shortestWrapped is the length from which a text is still known with line breaks in it, as base64 gets them.
	shortestWrapped = 16
)

// meaning is all that one spelling may stand for.
type meaning struct {
	// secret is set for a Secret's value, and guarded if that is probably a password, however plain it looks.
	secret, guarded bool
	// name is set for an object's name, an image reference or a chart's version.
	name bool
	// values are those of which it spells all or a part, and whole those of which it spells all.
	values, whole []*value
}

// table has spellings by their text.
type table struct {
	meanings map[string]*meaning
	lengths  map[string][]int // of the spellings that begin with the same bytes
}

func newTable() table { return table{meanings: map[string]*meaning{}, lengths: map[string][]int{}} }

// add lets note say what a spelling stands for.
func (t table) add(spelling string, note func(*meaning)) {
	if len(spelling) < shortest {
		return
	}
	for at := 0; at < len(spelling); at += longest {
		end := min(at+longest, len(spelling))
		piece := spelling[max(0, end-longest):end]
		if t.meanings[piece] == nil {
			t.meanings[piece] = new(meaning)
		}
		start := piece[:shortest]
		if !slices.Contains(t.lengths[start], len(piece)) {
			t.lengths[start] = append(t.lengths[start], len(piece))
		}
		note(t.meanings[piece])
	}
}

// match is a spelling that stands in a text.
type match struct {
	*meaning
	spelling   string
	start, end int
}

func (t table) find(text string) (found []match) {
	for i := 0; i+shortest <= len(text); i++ {
		for _, length := range t.lengths[text[i:i+shortest]] {
			if i+length > len(text) {
				continue
			}
			spelling := text[i : i+length]
			known := t.meanings[spelling]
			last := len(found) - 1
			switch {
			case known == nil:
			case length == longest && last >= 0 && found[last].meaning == known && found[last].end >= i:
				found[last].end = i + length // One character, repeated, would match at every offset.
			default:
				found = append(found, match{known, spelling, i, i + length})
			}
		}
	}
	return found
}

// index has each spelling as it is and, where that differs, squeezed. In a squeezed text, it is found however it was folded, indented or quoted again.
type index struct{ exact, squeezed table }

func (x index) add(spellings []string, note func(*meaning)) {
	for _, spelling := range spellings {
		x.exact.add(spelling, note)
		squeezed := squeeze(spelling, func(int) {})
		if squeezed != spelling {
			x.squeezed.add(squeezed, note)
		}
	}
}

// find lists the matches in the order of their starts.
func (x index) find(text string) []match {
	if len(x.exact.meanings) == 0 {
		return nil
	}
	found := x.exact.find(text)
	offsets := make([]int, 0, len(text))
	squeezed := squeeze(text, func(at int) { offsets = append(offsets, at) })
	loose := x.squeezed.find(squeezed)
	if squeezed != text {
		loose = append(loose, slices.DeleteFunc(x.exact.find(squeezed), func(m match) bool { return len(m.spelling) < shortestWrapped })...)
	}
	for _, m := range loose {
		m.start = offsets[m.start]
		m.end = offsets[m.end-1] + 1
		found = append(found, m)
	}
	slices.SortStableFunc(found, func(a, b match) int { return a.start - b.start })
	return found
}

// squeeze leaves out white space, its escapes, and backslashes. It tells kept the offset of each byte that stays.
func squeeze(text string, kept func(at int)) string {
	var out strings.Builder
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		escapedSpace := i > 0 && text[i-1] == '\\' && strings.ContainsRune("tnr", r)
		if r != '\\' && !escapedSpace && !unicode.IsSpace(r) {
			out.WriteString(text[i : i+size])
			for at := range size {
				kept(i + at)
			}
		}
		i += size
	}
	return out.String()
}
