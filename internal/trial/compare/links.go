package compare

import (
	"encoding/base64"
	"slices"
	"strings"
)

// sample is a field that varies, as the clean runs and then the other state have it.
type sample struct {
	field
	// whole has each text along with what it stands for in base64, and random the part of it that varies.
	whole, random []string
}

func (b *Baseline) sampleOf(f field, other aligned) sample {
	var texts []string
	for _, run := range append(slices.Clone(b.runs), other) {
		texts = append(texts, b.plain(run, f.id, f.path))
	}
	d := sample{field: f}
	start, end := margins(texts[:len(b.runs)])
	for _, text := range texts {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		d.whole = append(d.whole, text+string(decoded))
		d.random = append(d.random, text[min(start, len(text)):max(min(start, len(text)), len(text)-end)])
	}
	return d
}

// brokenLinks finds a random value that every clean run also has in another field, and that the state has in only one of them.
// That is what a password leaves behind that was drawn again after half of its uses.
func (b *Baseline) brokenLinks(a aligned) (all []Difference) {
	var samples []sample
	for _, f := range b.varying() {
		if a.paired[f.id] != nil {
			samples = append(samples, b.sampleOf(f, a))
		}
	}
	last := len(b.runs)
	told := map[field]bool{}
	for _, source := range samples {
		for _, use := range samples {
			linked := looksRandom(source.random[0], source.random[1]) && slices.EqualFunc(use.whole[:last], source.random[:last], strings.Contains)
			if linked && !told[source.field] && !strings.Contains(use.whole[last], source.random[last]) {
				d := b.first.difference(Unlinked, use.field)
				d.Source = a.mask.Message(source.String())
				told[use.field] = true
				all = append(all, d)
			}
		}
	}
	return all
}
