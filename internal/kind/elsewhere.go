package kind

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
)

// Elsewhere is an object that the component has under a record in another namespace.
type Elsewhere struct {
	Object string
	// Namespace is empty if the runner may not look for that record.
	Namespace string
}

// FindElsewhere looks for one among the objects of steps that have yet to run. namesakes are the component's
// records by their namespaces, or nil if they are not known. It returns nil if there is none.
func (s *Set) FindElsewhere(ctx context.Context, list []driver.Attempt, namesakes map[string]*checkpoint.Record) (*Elsewhere, error) {
	var first error
	for _, a := range list {
		inspector, inspects := s.driverOf(a.Step.Kind).(driver.Inspector)
		if !inspects {
			continue
		}
		limited, cancel := a.LimitForecast(ctx)
		owned, err := inspector.Owned(limited, a)
		namespace := ""
		if owned != nil {
			namespace = s.ownerAmong(limited, namesakes, owned)
		}
		cancel()
		if namespace != "" || (owned != nil && namesakes == nil) {
			return &Elsewhere{Object: s.masked(owned.Object.String()), Namespace: namespace}, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, s.maskedError(first)
}

func (s *Set) ownerAmong(ctx context.Context, namesakes map[string]*checkpoint.Record, owned *driver.Owned) string {
	namespaces := slices.Sorted(maps.Keys(namesakes))
	owns := make([]bool, len(namespaces))
	kube.Parallel(len(namespaces), func(i int) {
		if owned.MadeUnder != nil {
			owns[i] = owned.MadeUnder(types.NamespacedName{Namespace: namespaces[i], Name: s.env.Record.Name})
			return
		}
		theirs := inventory.ConfigMaps{Client: s.env.Session.Client, Namespace: namespaces[i], Name: s.env.Settings.Name}
		owns[i] = inventory.MayList(ctx, theirs, namesakes[namespaces[i]], owned.Object)
	})
	if i := slices.Index(owns, true); i >= 0 {
		return namespaces[i]
	}
	return ""
}
