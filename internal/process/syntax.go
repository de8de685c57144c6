package process

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// SyntaxError is the first complaint of a script's shell under -n. It is empty if there is none, and for other files.
func SyntaxError(ctx context.Context, file, searchPath string) string {
	_, args, err := Command(file, searchPath)
	if err != nil {
		return ""
	}
	name := interpreterOf(args)
	shell := lookPath(name, searchPath)
	// A shell at a relative path may be the tree's own, and a check runs nothing of that.
	if !isShell(name) || filepath.Base(name) == "busybox" || (strings.Contains(name, "/") && !filepath.IsAbs(name)) || !filepath.IsAbs(shell) {
		return ""
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return ""
	}
	flags := []string{"-n"}
	if filepath.Base(name) == "bash" {
		flags = append(flags, "-O", "extglob") // A script turns it on by a command, which -n does not run.
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, shell, flags...)
	cmd.Env = []string{}
	cmd.Stdin = bytes.NewReader(bytes.TrimPrefix(text, []byte(byteOrder)))
	cmd.Stderr = &complaint
	if !errors.As(cmd.Run(), new(*exec.ExitError)) {
		return ""
	}
	// Later lines repeat the script's own text.
	first, _, _ := strings.Cut(complaint.String(), "\n")
	return first
}

// interpreterOf is the program that a #! line names, directly or through env.
func interpreterOf(args []string) string {
	if filepath.Base(args[0]) == "env" {
		if i := slices.IndexFunc(args[1:], func(a string) bool { return a[0] != '-' && !strings.Contains(a, "=") }); i >= 0 {
			return args[1+i]
		}
	}
	return args[0]
}

func isShell(interpreter string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh", "busybox"}, filepath.Base(interpreter))
}
