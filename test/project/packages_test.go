package project_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const internal = "github.com/step-upgrade/step/internal/"

// goPackage is what go list says of a package, without its tests.
type goPackage struct {
	ImportPath, Dir, Export string
	GoFiles, Imports, Deps  []string
}

var goList = sync.OnceValues(func() ([]byte, error) {
	list := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,Imports,Deps", "./internal/...")
	list.Dir = harness.Root()
	list.Stderr = os.Stderr
	return list.Output()
})

// listPackages returns, by import path, every package at any depth under internal/, and all that those depend on.
func listPackages(t *testing.T) map[string]goPackage {
	t.Helper()
	output, err := goList()
	harness.Must(t, err)
	packages := map[string]goPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p goPackage
		harness.Must(t, decoder.Decode(&p))
		packages[p.ImportPath] = p
	}
	return packages
}

// ownPackages picks those under internal/, by their paths below it, such as kube/apply.
func ownPackages(t *testing.T, packages map[string]goPackage) map[string]goPackage {
	t.Helper()
	own := map[string]goPackage{}
	for path, p := range packages {
		if name, ours := strings.CutPrefix(path, internal); ours {
			own[name] = p
		}
	}
	if len(own) == 0 {
		t.Fatalf("no package begins with %s", internal)
	}
	return own
}

// mustFind stops the test if a package that a guard names has moved, as the guard would then hold for nothing.
func mustFind(t *testing.T, packages map[string]goPackage, path string) goPackage {
	t.Helper()
	p, found := packages[path]
	if !found {
		t.Fatalf("there is no package %s", path)
	}
	return p
}
