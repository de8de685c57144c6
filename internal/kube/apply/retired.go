package apply

import (
	"context"
	"errors"
	"regexp"

	"github.com/step-upgrade/step/internal/kube"
)

// This file mends an object that was last written in an API version which its CRD has dropped since.

var (
	errRetiredManagers = errors.New("its field managers name an API version that is gone, which the run mends first")
	retiredVersion     = regexp.MustCompile(`request to convert CR to an invalid group/version: ([\w./-]+)`)
)

// retiredIn is the version that keeps the server from applying an object, or "".
func retiredIn(err error) string {
	if err != nil {
		if m := retiredVersion.FindStringSubmatch(err.Error()); m != nil {
			return m[1]
		}
	}
	return ""
}

// moveManagers reports whether there were any to move.
func (p *Pass) moveManagers(ctx context.Context, out *Outcome, retired string, dry bool) (moved bool, err error) {
	err = kube.OnConflict(func() error {
		live, err := p.Get(ctx, out.Key)
		if err != nil || live == nil {
			return err
		}
		patch := kube.MoveManagers(live, live.GetAPIVersion(), func(apiVersion string) bool { return apiVersion == retired })
		switch {
		case patch == nil:
			return nil
		case dry:
			return errRetiredManagers
		}
		err = p.PatchMetadata(ctx, out.Key, p.FieldManager, patch)
		moved = err == nil
		return err
	})
	return moved, err
}
