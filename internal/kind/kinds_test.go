package kind

import (
	"slices"
	"testing"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

func TestEveryKindHasADriver(t *testing.T) {
	var driven []steps.Kind
	for _, d := range New(driver.Options{Settings: &steps.Settings{}}, nil, nil).drivers {
		driven = append(driven, d.kind)
	}
	if kinds := steps.Kinds(); !slices.Equal(slices.Sorted(slices.Values(driven)), slices.Sorted(slices.Values(kinds))) {
		t.Errorf("the tree knows %v, and there are drivers for %v", kinds, driven)
	}
}
