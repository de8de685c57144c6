//go:build soak

package apiserver_test

import "testing"

func TestGeneratedLeaksAtLength(t *testing.T) {
	const rounds = 4
	generateLeaks(t, 1000, rounds*len(secretHolders())*len(failures()))
}
