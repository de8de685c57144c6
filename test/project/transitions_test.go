package project_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestOnlyCheckpointAssignsToTheRecord(t *testing.T) {
	t.Parallel()
	const checkpoint = internal + "checkpoint"
	packages := listPackages(t)
	fileSet := token.NewFileSet()
	compiled := importer.ForCompiler(fileSet, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })

	record, err := compiled.Import(mustFind(t, packages, checkpoint).ImportPath)
	harness.Must(t, err)
	var stored []string
	for _, name := range []string{"Record", "Applied", "AppliedStep", "Upgrade", "Step", "Edit", "Lock"} {
		if record.Scope().Lookup(name) == nil {
			t.Fatalf("package checkpoint has no type %s", name)
		}
		stored = append(stored, checkpoint+"."+name)
	}

	transitions := 0
	for _, p := range ownPackages(t, packages) {
		files, info := typeCheck(t, fileSet, compiled, p)
		for _, file := range files {
			for _, owner := range assignedTo(file) {
				name := strings.TrimPrefix(info.TypeOf(owner).String(), "*")
				switch {
				case !slices.Contains(stored, name):
				case p.ImportPath == checkpoint:
					transitions++
				default:
					t.Errorf("%s changes a %s; add a transition to package checkpoint", fileSet.Position(owner.Pos()), strings.TrimPrefix(name, internal))
				}
			}
		}
	}
	if transitions == 0 {
		t.Fatal("not even the transitions were found")
	}
}

func typeCheck(t *testing.T, fileSet *token.FileSet, compiled types.Importer, p goPackage) ([]*ast.File, *types.Info) {
	t.Helper()
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(fileSet, filepath.Join(p.Dir, name), nil, 0)
		harness.Must(t, err)
		files = append(files, file)
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	config := types.Config{Importer: compiled}
	_, err := config.Check(p.ImportPath, fileSet, files, info)
	harness.Must(t, err)
	return files, info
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
