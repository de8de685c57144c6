package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// SkipIfShort keeps a test out of "make check", which passes -short. "make test" and CI run it.
// All that starts a server or fetches a program calls it, so a test seldom has to.
func SkipIfShort(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("it needs %s; run: make test", needs)
	}
}

// locate runs a script of hack/, which fetches programs if it has to, and prints where they are.
func locate(script string) (string, error) {
	find := exec.Command(filepath.Join(Root(), "hack", script))
	find.Stderr = os.Stderr
	output, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("hack/%s: %w", script, err)
	}
	return strings.TrimSpace(string(output)), nil
}

// Each script runs once, so that parallel tests do not fetch into the same folder.
var (
	serverFolder = sync.OnceValues(func() (string, error) { return locate("envtest-assets") })
	helmFolder   = sync.OnceValues(func() (string, error) { return locate("helm-programs") })
	ociFolder    = sync.OnceValues(func() (string, error) { return locate("oci-programs") })
	yqFolder     = sync.OnceValues(func() (string, error) { return locate("yq") })
)

// Assets is the folder of kube-apiserver, etcd and kubectl. It fetches them if it has to.
func Assets() (string, error) { return serverFolder() }

// HelmFolder has the programs helm3 and helm4.
func HelmFolder(t testing.TB) string {
	t.Helper()
	return fetched(t, "Helm", helmFolder)
}

// OCIFolder has the programs cosign, crane, oras and docker-registry.
func OCIFolder(t testing.TB) string {
	t.Helper()
	return fetched(t, "a registry and its tools", ociFolder)
}

func fetched(t testing.TB, program string, find func() (string, error)) string {
	t.Helper()
	SkipIfShort(t, program)
	folder, err := find()
	Must(t, err)
	return folder
}
