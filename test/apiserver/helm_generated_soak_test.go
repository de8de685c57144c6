//go:build soak

package apiserver_test

const helmSequences = 60
