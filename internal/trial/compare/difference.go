package compare

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/steps"
)

// Change is the way in which something differs from a clean run.
type Change string

// The changes. The first two are about whole objects, files and outputs, and the rest about their fields.
const (
	Extra    Change = "extra"
	Missing  Change = "missing"
	Added    Change = "added"
	Removed  Change = "removed"
	Changed  Change = "changed"
	Unlinked Change = "unlinked"
)

// Difference is one, fit to be shown: it has no value of a Secret or a chart, and no content of a file.
type Difference struct {
	Change Change `json:"change"`
	Item   string `json:"item"`
	Path   string `json:"path,omitempty"`
	// Want and Got are quoted values, or words that describe hidden ones.
	Want string `json:"want,omitempty"`
	Got  string `json:"got,omitempty"`
	// Source is the field whose random value an Unlinked one lacks.
	Source string `json:"source,omitempty"`
	// Ignore is the entry of test.ignore that covers it.
	Ignore string `json:"ignore"`

	file, deleted, varies, lasts bool
}

// Varies reports whether it is about a field that varies by itself, and so may be chance.
func (d Difference) Varies() bool { return d.varies }

// Lasts reports whether it is about something that [State.Lasting] has.
func (d Difference) Lasts() bool { return d.lasts }

// Overlaps reports whether two are about the same field, or one is about the other's whole item.
func (d Difference) Overlaps(other Difference) bool {
	return d.Item == other.Item && (d.Path == other.Path || d.Path == "" || other.Path == "")
}

// OfFile reports whether it is about a file of the checkout.
func (d Difference) OfFile() bool { return d.file }

func (d Difference) String() string {
	what := strings.TrimSpace(d.Item + " " + d.Path)
	switch {
	case d.file && d.Change == Extra && d.deleted:
		return what + " is deleted, and should not be"
	case d.file && d.Change == Extra:
		return what + " is written, and should not be"
	case d.file && d.Change == Missing && d.deleted:
		return what + " should be deleted"
	case d.file && d.Change == Missing:
		return what + " should have been written"
	case d.Change == Extra:
		return what + " is there, and should not be"
	case d.Change == Missing:
		return what + " is missing"
	case d.Change == Added:
		return fmt.Sprintf("%s is %s, and should not be there", what, d.Got)
	case d.Change == Removed:
		return fmt.Sprintf("%s is missing, and should be %s", what, d.Want)
	case d.Change == Unlinked:
		return fmt.Sprintf("%s should have the same random value as %s, and has another", what, d.Source)
	case d.Got == d.Want:
		return what + " has another value, which is not shown"
	}
	return fmt.Sprintf("%s is %s, and should be %s", what, d.Got, d.Want)
}

// lastWord is where a generated name has its random part.
var lastWord = regexp.MustCompile(`([^/][-._])[^-._/]+$`)

func (s *State) difference(change Change, f field) Difference {
	d := Difference{Change: change, Item: s.mask.Message(f.id.String()), Path: s.mask.Message(string(f.path)), file: f.kind == fileKind}
	d.lasts = f.lasts()
	_, d.deleted = s.items[f.id].fields[deleted]
	switch {
	case d.file && change == Extra:
		d.Ignore = steps.FileKind + ":" + lastWord.ReplaceAllString(f.name, "${1}*")
	case d.file:
		d.Ignore = steps.FileKind + ":" + f.name
	case f.kind == outputKind:
		d.Ignore = steps.OutputKind + ":" + f.last()
	case f.path == "":
		d.Ignore = f.kind.Kind + ":" + steps.ByName + s.mask.Message(lastWord.ReplaceAllString(f.last(), "${1}*"))
	default:
		d.Ignore = f.kind.Kind + ":" + d.Path
	}
	return d
}

func (b *Baseline) changed(change Change, a aligned, f field) Difference {
	d := b.first.difference(change, f)
	clean := b.first.items[f.id]
	other := a.paired[f.id]
	want := clean.fields[f.path]
	got := other.fields[f.path]
	if clean.hides(f.path) || other.hides(f.path) {
		d.Want = describeHidden(want.text)
		d.Got = describeHidden(got.text)
	} else {
		want.text = a.mask.Message(want.text)
		got.text = a.mask.Message(got.text)
		d.Want = excerpt(want, got.text)
		d.Got = excerpt(got, want.text)
	}
	switch change {
	case Changed:
		d.varies = b.variants(f.id, f.path) != nil
	case Added:
		d.Want = ""
	case Removed:
		d.Got = ""
	}
	return d
}

func describeHidden(text string) string {
	if lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1; lines > 1 {
		return fmt.Sprintf("%d lines long", lines)
	}
	return fmt.Sprintf("%d bytes long", len(text))
}

// excerpt quotes the part of a long text in which it first differs from another.
func excerpt(v value, other string) string {
	const before, most = 30, 100
	if v.literal {
		return v.text
	}
	text := []rune(v.text)
	others := []rune(other)
	same := 0
	for same < min(len(text), len(others)) && text[same] == others[same] {
		same++
	}
	if max(len(text), len(others)) > most && same > before {
		text = append([]rune("..."), text[same-before:]...)
	}
	if len(text) > most {
		text = append(text[:most], []rune("...")...)
	}
	return strconv.Quote(string(text))
}
