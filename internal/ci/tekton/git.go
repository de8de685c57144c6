package tekton

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// git runs the program.
type git struct {
	options, environ []string
	log              io.Writer
}

// newGit also returns the URL without its password, which must not be stored in the workspace.
func newGit(address string, getenv func(string) string, log io.Writer) (git, string) {
	// A volume's root belongs to another user.
	g := git{options: []string{"-c", "safe.directory=*"}, environ: append(os.Environ(), "GIT_TERMINAL_PROMPT=0"), log: log}
	// Tekton puts its credentials in HOME, and ssh looks in the home of /etc/passwd.
	ssh := filepath.Join(getenv("HOME"), ".ssh")
	if _, err := os.Stat(filepath.Join(ssh, "config")); err == nil && getenv("GIT_SSH_COMMAND") == "" {
		g.environ = append(g.environ, "GIT_SSH_COMMAND="+shellescape.QuoteCommand([]string{
			"ssh", "-o", "BatchMode=yes", "-F", filepath.Join(ssh, "config"), "-o", "UserKnownHostsFile=" + filepath.Join(ssh, "known_hosts"),
		}))
	}
	scheme, user, rest := splitUser(address)
	if user == "" {
		return g, address
	}
	host, _, _ := strings.Cut(rest, "/")
	g.environ = append(g.environ, WithGitConfig(getenv, "url."+scheme+user+host+"/.insteadOf", scheme+host+"/")...)
	return g, scheme + rest
}

var (
	withUser = regexp.MustCompile(`(?i)^(https?://)([^/]*@)(.*)$`)
	// withSlash is a URL whose password has a slash that should have been escaped.
	withSlash = regexp.MustCompile(`(?i)^(https?://)(.*@)(.*)$`)
)

// splitUser goes by the text, as git takes passwords that are not valid in a URL.
func splitUser(address string) (scheme, user, rest string) {
	m := withUser.FindStringSubmatch(address)
	if _, err := url.Parse(address); m == nil && err != nil {
		m = withSlash.FindStringSubmatch(address)
	}
	if m == nil {
		return "", "", address
	}
	return m[1], m[2], m[3]
}

// WithGitConfig gives the variables that add a setting to those which git already has from the environment.
func WithGitConfig(getenv func(string) string, key, value string) []string {
	count, _ := strconv.Atoi(getenv("GIT_CONFIG_COUNT"))
	return []string{fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value), fmt.Sprintf("GIT_CONFIG_COUNT=%d", count+1)}
}

func (g git) run(ctx context.Context, args ...string) error { return g.runInto(ctx, g.log, args...) }

func (g git) runInto(ctx context.Context, out io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append(g.options, args...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = out, g.log, g.environ, time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w", args[0], err) // The other arguments may hold a token.
	}
	return nil
}

// each runs commands until one fails.
func (g git) each(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if err := g.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
