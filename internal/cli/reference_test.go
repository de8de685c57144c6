package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/test/harness"
)

func rootOf(t *testing.T) *root {
	t.Helper()
	r, err := newRoot(factory.New(nil, ci.Shell{}, factory.Streams{}), commands.All())
	harness.Must(t, err)
	return r
}

func flagTable(set *pflag.FlagSet, without ...string) string {
	if !set.HasFlags() {
		return ""
	}
	table := "\n| flag | meaning |\n|---|---|\n"
	set.VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(without, flag.Name) {
			return
		}
		name := "--" + flag.Name
		usage := flag.Usage
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if flag.Value.Type() != "bool" {
			name += " " + strings.ReplaceAll(flag.Value.Type(), "|", `\|`)
		}
		if flag.DefValue != "" {
			usage += " (default: " + flag.DefValue + ")"
		}
		table += fmt.Sprintf("| `%s` | %s |\n", name, usage)
	})
	return table
}

func TestGeneratedReference(t *testing.T) {
	const marker = "<!-- The rest is written by `make generate`. -->\n"
	text, _, _ := strings.Cut(harness.RepoFile(t, "docs/commands.md"), marker)
	step := rootOf(t)
	text += marker + "\n## Shared flags\n\nEvery command accepts these, and ignores those that do not matter to it.\n" + flagTable(step.PersistentFlags())
	for _, cmd := range step.Commands() {
		if cmd.Hidden {
			continue
		}
		command := step.described[cmd]
		text += fmt.Sprintf("\n## step %s\n\n%s.\n\n```sh\nstep %s\n```\n", cmd.Use, cmd.Short, strings.Join(command.Examples, "\nstep "))
		text += flagTable(cmd.LocalFlags(), command.IdleFlags...)
		if command.IdleFlags != nil {
			text += "\nIt also accepts `--" + strings.Join(command.IdleFlags, "`, `--") + "`, so that every stage can be given the same flags.\n"
		}
	}
	harness.Generated(t, "docs/commands.md", text)
}

var (
	stepLine     = regexp.MustCompile(`(?m)(?:^|^\$ |; do )step ([^#;&|>\n]*)`)
	describedTag = regexp.MustCompile(`"\$\(git describe[^)]*\)"`)
	word         = regexp.MustCompile(`"[^"]*"|<\([^)]*\)|\S+`)
)

func TestEveryCommandInTheDocsParses(t *testing.T) {
	count := 0
	for _, page := range harness.Pages(t) {
		for _, block := range harness.Blocks(t, page) {
			for _, line := range stepLine.FindAllStringSubmatch(block.Text, -1) {
				cmd, args, err := rootOf(t).Find(word.FindAllString(describedTag.ReplaceAllString(line[1], "v1.0"), -1))
				if err == nil {
					err = cmd.ParseFlags(args)
				}
				if err == nil {
					err = cmd.ValidateArgs(cmd.Flags().Args())
				}
				count++
				if err != nil && !strings.HasPrefix(line[1], "completion") {
					t.Errorf("%s: step %s: %v", page, line[1], err)
				}
			}
		}
	}
	if count == 0 {
		t.Fatal("no commands were found")
	}
}

// An input or a variable that names no flag would be dropped without a word.
func TestInputsAndTaskVariablesAreFlags(t *testing.T) {
	variables := map[string]bool{}
	for _, cmd := range rootOf(t).Commands() {
		for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			set.VisitAll(func(flag *pflag.Flag) { variables[flags.Variable(flag.Name)] = true })
		}
	}
	var action struct{ Inputs map[string]struct{} }
	harness.Must(t, yaml.Unmarshal([]byte(harness.RepoFile(t, "action.yml")), &action))
	for input := range action.Inputs {
		if !variables[flags.Variable(input)] && input != "command" && input != "args" {
			t.Errorf("input %s is no flag", input)
		}
	}
	var task pipelinev1.Task
	harness.Must(t, yaml.Unmarshal([]byte(harness.RepoFile(t, "tasks/step/step.yaml")), &task))
	for _, step := range task.Spec.Steps {
		for _, env := range step.Env {
			if !variables[env.Name] && !strings.HasPrefix(env.Name, "STEP_TEKTON_") {
				t.Errorf("%s is no flag's variable", env.Name)
			}
		}
	}
}

func TestHelpHasExamplesAndOnlyTheFlagsThatMatter(t *testing.T) {
	shown := func(command string) string {
		var text strings.Builder
		step := rootOf(t)
		step.SetOut(&text)
		step.SetArgs([]string{command, "--help"})
		harness.Must(t, step.Execute())
		return text.String()
	}
	for _, cmd := range commands.All() {
		if cmd.Hidden {
			continue
		}
		harness.Contains(t, shown(cmd.Name()), "Examples:\n  step "+cmd.Name())
		for _, flag := range cmd.SharedFlags {
			harness.Contains(t, shown(cmd.Name()), "--"+flag+" ")
		}
	}
	for command, flag := range map[string]string{"init": "--kubeconfig", "validate": "--lock-ttl", "status": "--grace", "upgrade": "--resume", "apply": "--install"} {
		if strings.Contains(shown(command), flag) {
			t.Errorf("%s --help shows %s", command, flag)
		}
		cmd, _, err := rootOf(t).Find([]string{command})
		harness.Must(t, err)
		harness.Must(t, cmd.ParseFlags([]string{flag + "="}))
	}
}
