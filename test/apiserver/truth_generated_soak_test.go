//go:build soak

package apiserver_test

import (
	"testing"
)

func TestGeneratedTruthAtLength(t *testing.T) { checkTruthHistories(t, 1000, 2000/historiesPerSeed) }
