package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/plan"
)

// actionCommand is the entry point of the GitHub action. It takes the command and its flags
// from the inputs, which never pass through a shell or the logged docker command.
func (a *app) actionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "action", Short: "Run the command that a GitHub action's inputs describe", Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, words []string) error {
			if a.job == nil {
				return plan.Usagef("action runs only in GitHub Actions")
			}
			a.asAction = true
			name := strings.ToLower(cmp.Or(a.job.Input("command"), string(plan.Upgrade)))
			target, rest, err := cmd.Root().Find([]string{name})
			if err != nil || len(rest) > 0 || target.Hidden || target.RunE == nil {
				return plan.Usagef("input command: %q is not a command, such as plan, upgrade or status", name)
			}
			args := append([]string{name}, a.inputArgs(words)...)
			if path, err := a.inputKubeconfig(); err != nil {
				return err
			} else if path != "" {
				args = append(args, "--kubeconfig", path)
			}
			if argument := a.job.Input("argument"); argument != "" {
				args = append(args, "--", argument)
			}
			return a.execute(cmd.Context(), args)
		},
	}
}

// inputArgs reads the input "args", which has one argument a line. For a docker:// image, GitHub makes that input
// the command line itself: it then begins with "action", and the words after that are the arguments.
func (a *app) inputArgs(words []string) (args []string) {
	input := a.job.Input("args")
	if first := strings.Fields(input); len(first) == 0 || first[0] == "action" {
		return words
	}
	for line := range strings.Lines(input) {
		if line = strings.TrimSpace(line); line != "" {
			args = append(args, line)
		}
	}
	return args
}

// inputKubeconfig turns the input into a path. What names no file is taken for content, so
// that no mangled kubeconfig can be printed as a path that was not found.
func (a *app) inputKubeconfig() (string, error) {
	input := a.job.Input("kubeconfig")
	if _, err := os.Stat(input); err == nil || input == "" {
		return input, nil
	}
	if !strings.Contains(input, "clusters") || !strings.ContainsAny(input, "\n{") {
		return "", plan.Usagef("input kubeconfig is neither the path of a file that the container can see nor a kubeconfig's content")
	}
	dir, err := os.MkdirTemp("", "step-input-")
	if err != nil {
		return "", err
	}
	a.cleanups = append(a.cleanups, func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "kubeconfig")
	return path, os.WriteFile(path, []byte(input), 0o600)
}
