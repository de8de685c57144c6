package harness

import (
	"path/filepath"
)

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
