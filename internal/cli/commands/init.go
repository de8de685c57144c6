package commands

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

//go:embed all:starter
var starter embed.FS

func initCommand() Command {
	return Command{
		Use:         "init [RELEASE]",
		Short:       "Start a tree, or add a release to one (default: v1.0)",
		MakesTree:   true,
		Group:       GroupSetUp,
		Options:     initOptions{},
		Args:        cobra.MaximumNArgs(1),
		Examples:    []string{"init v1.0 --name shop", "init v1.1   # adds a release"},
		SharedFlags: []string{"dir", "name"},
	}
}

type initOptions struct{ noFlags }

func (initOptions) Run(_ context.Context, f *factory.Factory, args []string) (Result, error) {
	name := "v1.0"
	if len(args) > 0 {
		name = args[0]
	}
	v, err := version.Parse(name)
	if err != nil {
		return Result{}, err
	}
	instance, _ := f.ReadTree() // There need be no tree yet, and the faults of one are for validate to report.
	if existing := instance.Tree.Folder(v.Release()); existing != nil {
		return Result{}, alreadyExists(existing.Dir)
	}
	hasReleases := len(instance.Tree.Folders) > 0
	if len(args) == 0 && hasReleases {
		return Result{}, plan.Usagef("%s is already a tree; to add a release, name it: %s init RELEASE", f.Flags.Dir, f.Program)
	}
	tree := newTree{
		dir:          f.Flags.Dir,
		releaseDir:   filepath.Join(f.Flags.Dir, v.Release().String()),
		component:    cmp.Or(f.Flags.Name, flags.DefaultName),
		withSettings: instance.Settings.Path == "" && !hasReleases,
	}
	if err := fs.WalkDir(starter, "starter", tree.copyStarter); err != nil {
		return Result{}, err
	}
	try := f.Shell(nil, nil).Line(plan.Words{"upgrade", "--to", v.Release().String(), "--install", "--state-file", "state.json"})
	return Result{View: &report.Outcome{Message: fmt.Sprintf("Created %s. Try it without a cluster: %s", tree.releaseDir, try)}}, nil
}

// newTree says where the starter's files go.
type newTree struct {
	dir, releaseDir string
	component       steps.Component
	withSettings    bool
}

func (t newTree) copyStarter(name string, entry fs.DirEntry, err error) error {
	if err != nil || entry.IsDir() {
		return err
	}
	if rest, inRelease := strings.CutPrefix(name, "starter/release/"); inRelease {
		return t.write(name, filepath.Join(t.releaseDir, rest))
	}
	path := filepath.Join(t.dir, entry.Name())
	if !t.withSettings || (entry.Name() == "values.yaml" && exists(path)) {
		return nil
	}
	return t.write(name, path)
}

func (t newTree) write(name, path string) error {
	if exists(path) {
		return alreadyExists(path)
	}
	text, err := starter.ReadFile(name)
	if err != nil {
		return err
	}
	text = bytes.ReplaceAll(text, []byte("{{name}}"), []byte(strconv.Quote(string(t.component))))
	mode := fs.FileMode(0o644)
	if strings.HasSuffix(name, ".sh") {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, mode)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func alreadyExists(path string) error {
	return plan.Usagef("%s already exists, and was left as it is", path)
}
