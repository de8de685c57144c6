package compare

import (
	"encoding/base64"
	"slices"
	"strings"
)

// draw is a field that varies, as the clean runs and then the other state have it.
type draw struct {
	field
	// whole has each text along with what it stands for in base64, and random the part of it that varies.
	whole, random []string
}

func (b *Baseline) drawOf(f field, other aligned) draw {
	var texts []string
	for _, run := range append(slices.Clone(b.runs), other) {
		texts = append(texts, b.plain(run, f.id, f.path))
	}
	d := draw{field: f}
	start, end := margins(texts[:len(b.runs)])
	for _, text := range texts {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		d.whole, d.random = append(d.whole, text+string(decoded)), append(d.random, text[min(start, len(text)):max(min(start, len(text)), len(text)-end)])
	}
	return d
}

// brokenLinks finds a random value that every clean run also has in another field, and that the state has in only one of them.
// That is what a password leaves behind that was drawn again after half of its uses.
func (b *Baseline) brokenLinks(a aligned) (all []Difference) {
	var draws []draw
	for _, f := range b.varying() {
		if a.paired[f.id] != nil {
			draws = append(draws, b.drawOf(f, a))
		}
	}
	last, told := len(b.runs), map[field]bool{}
	for _, source := range draws {
		for _, use := range draws {
			linked := looksRandom(source.random[0], source.random[1]) && slices.EqualFunc(use.whole[:last], source.random[:last], strings.Contains)
			if linked && !told[source.field] && !strings.Contains(use.whole[last], source.random[last]) {
				d := b.first.difference(Unlinked, use.field)
				d.Source, told[use.field] = a.mask.Message(source.String()), true
				all = append(all, d)
			}
		}
	}
	return all
}
