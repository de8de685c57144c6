package inventory

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/step-upgrade/step/internal/steps"
)

// savedPages is a [Store] that has only what was saved to it.
type savedPages map[int]string

func (p savedPages) Load(context.Context) (map[int]string, error) { return p, nil }

func (p savedPages) Save(_ context.Context, number int, text string) error {
	p[number] = text
	return nil
}

func (savedPages) Peers(context.Context) (map[steps.Component]map[int]string, error) { return nil, nil }

// savedAgain reads a first page, and returns what saving it then writes.
func savedAgain(t *testing.T, page string) savedPages {
	t.Helper()
	inv, err := decode(map[int]string{0: page})
	if err != nil {
		t.Fatal(err)
	}
	saved := savedPages{}
	if err := inv.save(t.Context(), saved); err != nil {
		t.Fatal(err)
	}
	return saved
}

// The binary of commit ae5addd wrote these pages for test/cli/testdata/ae5addd/cluster,
// before and after it applied the objects. They are never edited.
func TestFrozenInventoriesOpenWhole(t *testing.T) {
	for _, name := range []string{"announced", "applied"} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile("testdata/format1/" + name + ".jsonl")
			if err != nil {
				t.Fatal(err)
			}
			page := string(data)
			if saved := savedAgain(t, page); len(saved) > 0 {
				t.Errorf("a page that has not changed is written: %v", saved)
			}

			// Entries that are out of order have the page written, from what was read of them.
			lines := slices.Collect(strings.Lines(page))
			slices.Reverse(lines[1:])
			if diff := cmp.Diff(savedPages{0: page}, savedAgain(t, strings.Join(lines, ""))); diff != "" {
				t.Error(diff)
			}
		})
	}
}
