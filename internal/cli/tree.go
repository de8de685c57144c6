package cli

import (
	"bytes"
	"cmp"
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
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

//go:embed starter
var starter embed.FS

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init [RELEASE]", Short: "Start a tree, or add a release to one (default: v1.0)", Args: cobra.MaximumNArgs(1)}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		v, err := version.Parse(append(args, "v1.0")[0])
		if err != nil {
			return err
		}
		s, _ := a.readTree()
		if existing := s.tree.Release(v.Release()); existing != nil {
			return plan.Usagef("%s already exists, and was left as it is", existing.Dir)
		}
		if len(args) == 0 && len(s.tree.Releases) > 0 {
			return plan.Usagef("%s is already a tree; to add a release, name it: %s init RELEASE", a.flags.dir, a.program())
		}
		folder := filepath.Join(a.flags.dir, v.Release().String())
		if err := a.writeStarter(folder, s.settings.Path == "" && len(s.tree.Releases) == 0); err != nil {
			return err
		}
		try := a.shell().Line(plan.Command{"upgrade", "--to", v.Release().String(), "--install", "--state-file", "state.json"})
		a.view = &report.Outcome{Message: fmt.Sprintf("Created %s. Try it without a cluster: %s", folder, try)}
		return nil
	}
	return cmd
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
		path, mode := filepath.Join(a.flags.dir, "step.yaml"), fs.FileMode(0o644)
		if rest, inRelease := strings.CutPrefix(name, "starter/release/"); inRelease {
			path, mode = filepath.Join(folder, rest), 0o755
		} else if !withSettings {
			return nil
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

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "Check a tree, without a cluster", Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			var problems steps.Problems
			s, err := a.readTree()
			problems.Add(err)
			_, err = s.settings.ReadWorkspace()
			problems.Add(err)
			if a.hasTree() && len(s.tree.Releases) == 0 {
				problems.Addf(a.flags.dir, 0, "has no release folder, such as v1.0")
			}
			view := &report.Validation{Dir: a.flags.dir}
			machine := a.machine(s)
			for _, release := range s.tree.Releases {
				problems.Add(machine.Check(release, release.Readable()))
				view.Warnings = append(view.Warnings, machine.Manifests.Warnings(release)...)
				view.Releases = append(view.Releases, report.ValidRelease{Name: release.Name, Steps: release.IDs()})
			}
			if err := problems.Err(); err != nil {
				return err
			}
			a.view = view
			return nil
		},
	}
}
