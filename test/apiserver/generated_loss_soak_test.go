//go:build soak

package apiserver_test

import (
	"testing"
)

func TestGeneratedLossAtLength(t *testing.T) { checkLossHistories(t, 100, 60) }
