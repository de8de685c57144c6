package progress

import (
	"time"

	"github.com/docker/go-units"
)

// Copying is how far blobs have got, in bytes.
type Copying struct{ Done, Total int64 }

func (e Copying) line() line {
	return info("copying", "copied %s of %s", units.BytesSize(float64(e.Done)), units.BytesSize(float64(e.Total)))
}

// RegistryRetry is a request or a blob that is sent again.
type RegistryRetry struct {
	Host, Why string
	In        time.Duration
}

func (e RegistryRetry) line() line {
	return warn("retry", "%s: %s; trying again in %s", e.Host, e.Why, e.In.Round(time.Millisecond))
}
