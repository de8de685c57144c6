package project_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

type goPackage struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func listPackages(t *testing.T) map[string]goPackage {
	list := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles", "./cmd/step")
	list.Dir, list.Stderr = harness.Root(), os.Stderr
	output, err := list.Output()
	harness.Must(t, err)
	packages := map[string]goPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p goPackage
		harness.Must(t, decoder.Decode(&p))
		packages[p.ImportPath] = p
	}
	return packages
}

func TestOnlyCheckpointAssignsToTheRecord(t *testing.T) {
	const internal = "github.com/step-upgrade/step/internal/"
	stored := []string{"Record", "Applied", "AppliedStep", "Upgrade", "Step", "Edit", "Lock"}
	packages, fileSet, assignments := listPackages(t), token.NewFileSet(), 0
	config := types.Config{Importer: importer.ForCompiler(fileSet, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })}
	for path, p := range packages {
		if !strings.HasPrefix(path, internal) {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(fileSet, filepath.Join(p.Dir, name), nil, 0)
			harness.Must(t, err)
			files = append(files, file)
		}
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		_, err := config.Check(path, fileSet, files, info)
		harness.Must(t, err)
		for _, file := range files {
			for _, owner := range assignedTo(file) {
				name, ours := strings.CutPrefix(strings.TrimPrefix(info.TypeOf(owner).String(), "*"), internal+"checkpoint.")
				if !ours || !slices.Contains(stored, name) {
					continue
				}
				if assignments++; path != internal+"checkpoint" {
					t.Errorf("%s changes a %s; add a transition to package checkpoint", fileSet.Position(owner.Pos()), name)
				}
			}
		}
	}
	if assignments == 0 {
		t.Fatal("not even the transitions were found")
	}
}

// assignedTo lists each x in a file's assignments to x.field, x.field[i] and *x.
func assignedTo(file *ast.File) (owners []ast.Expr) {
	for node := range ast.Preorder(file) {
		var targets []ast.Expr
		switch statement := node.(type) {
		case *ast.AssignStmt:
			targets = statement.Lhs
		case *ast.IncDecStmt:
			targets = []ast.Expr{statement.X}
		}
		for _, target := range targets {
			if index, ok := target.(*ast.IndexExpr); ok {
				target = index.X
			}
			switch target := target.(type) {
			case *ast.SelectorExpr:
				owners = append(owners, target.X)
			case *ast.StarExpr:
				owners = append(owners, target.X)
			}
		}
	}
	return owners
}
