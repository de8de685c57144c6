package github

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/ci"
)

const (
	// entryPoint is the name under which action.yml starts the binary.
	entryPoint = "step-action"
	// actionWord is the first argument that makes the binary the action, for a docker:// image.
	actionWord  = "action"
	inputPrefix = "INPUT_"
)

// Enter makes the action's command line from its inputs, which never pass through a shell or the logged docker command.
func (j *Job) Enter(given ci.CommandLine, commands []string) (ci.CommandLine, error) {
	line := ci.CommandLine{Program: given.Program}
	var words []string
	switch {
	case given.Program == entryPoint:
		line.Program = "step" // The arguments are dropped: the act runner puts the input "args" in place of those of action.yml.
	case len(given.Args) > 0 && given.Args[0] == actionWord:
		words = given.Args[1:]
	default:
		return given, nil
	}
	j.asAction = true

	// GitHub only warns of an input that action.yml lacks, and the command would then run without its argument.
	if j.Input("argument") != "" {
		return line, errors.New("the action has no input argument; put its value in the input args")
	}
	command := strings.ToLower(cmp.Or(j.Input("command"), "upgrade"))
	if !slices.Contains(commands, command) {
		return line, fmt.Errorf("input command: %q is not a command, such as plan, upgrade or status", command)
	}
	line.Args = append([]string{command}, j.arguments(words)...)
	kubeconfig, err := j.kubeconfigPath()
	if kubeconfig != "" {
		line.Args = append(line.Args, "--kubeconfig", kubeconfig)
	}
	return line, err
}

// Input is an input of the action. The runner keeps hyphens in the variable's name.
func (j *Job) Input(name string) string {
	if !j.asAction {
		return ""
	}
	return strings.TrimSpace(j.Env.Get(inputPrefix + strings.ToUpper(name)))
}

// arguments reads the input "args", which has one argument a line. For a docker:// image, GitHub makes that input
// the command line itself: it then begins with "action", and the words after that are the arguments.
func (j *Job) arguments(words []string) []string {
	input := j.Input("args")
	if input == "" || strings.Fields(input)[0] == actionWord {
		return words
	}
	return ci.NonEmptyLines(input)
}

// kubeconfigPath turns the input into a path. What names no file is taken for content, so
// that no mangled kubeconfig can be printed as a path that was not found.
func (j *Job) kubeconfigPath() (string, error) {
	input := j.Input("kubeconfig")
	if input == "" {
		return "", nil
	}
	if _, err := os.Stat(input); err == nil {
		return input, nil
	}
	if !strings.Contains(input, "clusters") || !strings.ContainsAny(input, "\n{") {
		return "", errors.New("input kubeconfig is neither the path of a file that the container can see nor a kubeconfig's content")
	}
	dir, err := os.MkdirTemp("", "step-input-")
	if err != nil {
		return "", err
	}
	j.tempDir = dir
	path := filepath.Join(dir, "kubeconfig")
	return path, os.WriteFile(path, []byte(input), 0o600)
}

// Close removes a kubeconfig that was given as content.
func (j *Job) Close() error {
	if j.tempDir == "" {
		return nil
	}
	return os.RemoveAll(j.tempDir)
}
