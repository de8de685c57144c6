package cli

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

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/version"
)

//go:embed all:starter
var starter embed.FS

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init [RELEASE]", Short: "Start a tree, or add a release to one (default: v1.0)", Args: cobra.MaximumNArgs(1)}
	return a.runs(cmd, func(_ context.Context, args []string) (result, error) { return a.initTree(args) })
}

func (a *app) initTree(args []string) (r result, err error) {
	v, err := version.Parse(append(args, "v1.0")[0])
	if err != nil {
		return r, err
	}
	s, _ := a.readTree()
	if existing := s.tree.Folder(v.Release()); existing != nil {
		return r, plan.Usagef("%s already exists, and was left as it is", existing.Dir)
	}
	if len(args) == 0 && len(s.tree.Folders) > 0 {
		return r, plan.Usagef("%s is already a tree; to add a release, name it: %s init RELEASE", a.flags.dir, a.program())
	}
	folder := filepath.Join(a.flags.dir, v.Release().String())
	if err := a.writeStarter(folder, s.settings.Path == "" && len(s.tree.Folders) == 0); err != nil {
		return r, err
	}
	try := a.shell(a.flags, nil, nil).Line(plan.Words{"upgrade", "--to", v.Release().String(), "--install", "--state-file", "state.json"})
	r.view = &report.Outcome{Message: fmt.Sprintf("Created %s. Try it without a cluster: %s", folder, try)}
	return r, nil
}

func (a *app) writeStarter(folder string, withSettings bool) error {
	return fs.WalkDir(starter, "starter", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := starter.ReadFile(name)
		if err != nil {
			return err
		}
		path, mode := filepath.Join(a.flags.dir, entry.Name()), fs.FileMode(0o644)
		if rest, inRelease := strings.CutPrefix(name, "starter/release/"); inRelease {
			path = filepath.Join(folder, rest)
		} else if _, err := os.Lstat(path); !withSettings || (err == nil && entry.Name() == "values.yaml") {
			return nil
		}
		if strings.HasSuffix(name, ".sh") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		component := strconv.Quote(string(cmp.Or(a.flags.name, defaultName)))
		if _, err := os.Lstat(path); err == nil {
			return plan.Usagef("%s already exists, and was left as it is", path)
		}
		return os.WriteFile(path, bytes.ReplaceAll(text, []byte("{{name}}"), []byte(component)), mode)
	})
}
