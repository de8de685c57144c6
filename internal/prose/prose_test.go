package prose_test

import (
	"slices"
	"testing"

	"github.com/step-upgrade/step/internal/prose"
)

func TestFirstFew(t *testing.T) {
	items := []string{"a", "b", "c"}
	if got := prose.FirstFew(items, 3); !slices.Equal(got, items) {
		t.Errorf("a list that fits became %q", got)
	}
	if got := prose.FirstFew(items, 1); !slices.Equal(got, []string{"a", "and 2 more"}) || items[1] != "b" {
		t.Errorf("got %q, and the list is now %q", got, items)
	}
}

func TestList(t *testing.T) {
	for shown, want := range map[int]string{2: "a, b, and 1 more", 3: "a, b, c"} {
		if got := prose.List([]string{"a", "b", "c"}, shown); got != want {
			t.Errorf("with %d shown, got %q, want %q", shown, got, want)
		}
	}
}
