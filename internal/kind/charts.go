package kind

import (
	"context"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// FetchChart returns the digest of the remote chart that an attempt at a Helm step would get. It is empty if the step has none, or its address is not known yet.
func (s *Set) FetchChart(ctx context.Context, a driver.Attempt) (steps.Digest, error) {
	defer s.env.Mask.Enter(a.Step.Path)()
	ctx, cancel := a.LimitForecast(ctx)
	defer cancel()
	digest, err := s.charts.FetchChart(ctx, a)
	return digest, s.maskedError(err)
}
