package steps

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/version"
)

// This file has what differs for a tree that comes from a package.

// Packed is a package that has been checked and unpacked.
type Packed struct {
	// Source is a file's absolute path, or an oci:// reference without a tag or a digest.
	Source  string
	Digest  digest.Digest
	Version version.Target
	// Root is the folder that has all of its files, Dir that of its tree, and Settings the file of that name, if it has one.
	Root, Dir, Settings string
	// Remote is the folder that has its copies of remote charts and schemas.
	Remote string
	// Site is where the tree would lie if it had come without a package. The operator's own configuration is found from there.
	Site string
	// Clusters are those whose values it has.
	Clusters []string
	Images   image.Pins
}

// RemoteName is the name of the copy of what has an address.
func RemoteName(address string) string {
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:])
}

// Fetch replaces a download, as nothing may run that the package does not have.
func (p *Packed) Fetch(address string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(p.Remote, RemoteName(address)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the package lacks %s; it was made with other values, or with a later --from", address)
	}
	return data, err
}

// Packed is nil unless the tree comes from a package.
func (s *Settings) Packed() *Packed { return s.caller.Packed }

// Packed is nil unless the release comes from a package.
func (r *Release) Packed() *Packed {
	if r.settings == nil {
		return nil
	}
	return r.settings.Packed()
}

// SetPacked is for a copy of an unpacked tree.
func (s *Settings) SetPacked(p *Packed) { s.caller.Packed = p }

// resolveConfig is [Settings.resolve] for the user's own configuration, which no package holds.
func (s *Settings) resolveConfig(name string) string {
	path := s.resolve(name)
	p := s.Packed()
	if p == nil || filepath.IsAbs(name) || s.Path != p.Settings {
		return path
	}
	fromTree, _ := filepath.Rel(p.Dir, path) // Both are absolute.
	if _, err := os.Stat(path); err == nil && filepath.IsLocal(fromTree) {
		return path
	}
	return filepath.Join(p.Site, fromTree)
}

// doesWithout reports a file of one cluster's values that is not needed. In a package that has none, --values takes its place.
func (s *Settings) doesWithout(entry valuesPath) bool {
	if !entry.dependsOnCluster() {
		return false
	}
	if p := s.Packed(); p != nil && len(p.Clusters) == 0 && len(s.Given) > 0 {
		path, err := entry.expand(s.lookup)
		if err == nil {
			_, err = os.Stat(path)
		}
		return err != nil
	}
	return s.caller.AnyCluster
}

func (s *Settings) explainMissing(entry valuesPath, path string) string {
	switch p := s.Packed(); {
	case p == nil || !entry.dependsOnCluster() || !IsWithin(path, p.Root):
		return "there is no file " + path
	case len(p.Clusters) == 0:
		return "the package has no cluster's values, so give this cluster's with --values"
	default:
		return fmt.Sprintf("the package has no values for %s, but only for %s; check --cluster-name", entry.chosenBy(s), strings.Join(p.Clusters, ", "))
	}
}

// IsWithin reports whether a path is a folder, or lies below it. Both are absolute, or neither is.
func IsWithin(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
