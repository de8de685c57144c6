package project_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

var (
	markdownTable = regexp.MustCompile(`(?m)(?:^\|.*\n)+`)
	codeSpan      = regexp.MustCompile("`([^`]+)`")
)

// packageRows reads the first table of CONTRIBUTING.md, and gives the row of each package in its first column.
func packageRows(t *testing.T) map[string]int {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(markdownTable.FindString(harness.RepoFile(t, "CONTRIBUTING.md"))), "\n")
	const headerLines = 2
	if len(lines) <= headerLines {
		t.Fatal("CONTRIBUTING.md has no table of packages")
	}
	rows := map[string]int{}
	for row, line := range lines[headerLines:] {
		names := codeSpan.FindAllStringSubmatch(strings.Split(line, "|")[1], -1)
		if len(names) == 0 {
			t.Errorf("CONTRIBUTING.md: this row names no package: %s", line)
		}
		for _, name := range names {
			if _, listed := rows[name[1]]; listed {
				t.Errorf("CONTRIBUTING.md lists %s twice", name[1])
			}
			rows[name[1]] = row
		}
	}
	return rows
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	rows := packageRows(t)
	own := ownPackages(t, listPackages(t))
	for name := range rows {
		if _, exists := own[name]; !exists {
			t.Errorf("CONTRIBUTING.md lists %s, which is no package under internal/", name)
		}
	}
	for name, p := range own {
		row, listed := rows[name]
		if !listed {
			t.Errorf("CONTRIBUTING.md does not list %s", name)
			continue
		}
		for _, path := range p.Imports {
			imported, ours := strings.CutPrefix(path, internal)
			importedRow, listed := rows[imported]
			if ours && listed && importedRow <= row {
				t.Errorf("%s may not import %s, which is not below it in CONTRIBUTING.md", name, imported)
			}
		}
	}
}

// within reports whether a package is root, or lies below it.
func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func TestThePlannerIsPure(t *testing.T) {
	t.Parallel()
	packages := listPackages(t)
	mustFind(t, packages, internal+"plan")
	for path, p := range packages {
		if !within(path, internal+"plan") {
			continue
		}
		for _, imported := range p.Imports {
			if within(imported, "os") || within(imported, "context") || within(imported, "net") || within(imported, "k8s.io") {
				t.Errorf("%s may not import %s", path, imported)
			}
		}
	}
}

func TestThePlannerDependsOnNoClient(t *testing.T) {
	t.Parallel()
	packages := listPackages(t)
	planner := mustFind(t, packages, internal+"plan")
	mustFind(t, packages, "k8s.io/client-go/rest")
	mustFind(t, packages, internal+"checkpoint/store")
	mustFind(t, packages, internal+"checkpoint/lock")
	isClient := func(path string) bool {
		return within(path, "k8s.io/client-go") || within(path, internal+"checkpoint/store") || within(path, internal+"checkpoint/lock")
	}
	// Naming the imports that lead to a client says what to remove.
	for _, path := range append(planner.Deps, planner.ImportPath) {
		for _, imported := range packages[path].Imports {
			if !isClient(path) && isClient(imported) {
				t.Errorf("the planner depends on %s, through %s", imported, path)
			}
		}
	}
}
