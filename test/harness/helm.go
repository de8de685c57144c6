package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var helmPrograms = sync.OnceValues(func() ([]byte, error) {
	fetch := exec.Command(filepath.Join(Root(), "hack", "helm-programs"))
	fetch.Stderr = os.Stderr
	return fetch.Output()
})

// HelmFolder has the programs helm3 and helm4.
func HelmFolder(t testing.TB) string {
	t.Helper()
	folder, err := helmPrograms()
	Must(t, err)
	return strings.TrimSpace(string(folder))
}

// Helm runs the program helm3 or helm4 in the site's namespace, expects it to succeed, and returns its output.
func (s *Site) Helm(program string, args ...string) string {
	s.T.Helper()
	return s.StartHelm(program, args...).Exits(0).Stdout
}

// StartHelm is [Site.Helm], but does not wait.
func (s *Site) StartHelm(program string, args ...string) *Process {
	s.T.Helper()
	return s.Launch(s.With("HELM_NAMESPACE="+s.Namespace).Command(filepath.Join(HelmFolder(s.T), program), args...))
}
