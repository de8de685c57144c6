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
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/step-upgrade/step/internal/ci"
)

// git runs the program.
type git struct {
	options []string
	env     ci.Environment
	log     io.Writer
}

// newGit also returns the URL without its password, which must not be stored in the workspace.
func newGit(address string, env ci.Environment, log io.Writer) (git, string) {
	// A volume's root belongs to another user.
	g := git{options: []string{"-c", "safe.directory=*"}, env: env.With("GIT_TERMINAL_PROMPT=0"), log: log}
	// Tekton puts its credentials in HOME, and ssh looks in the home of /etc/passwd.
	ssh := filepath.Join(env.Get("HOME"), ".ssh")
	if _, err := os.Stat(filepath.Join(ssh, "config")); err == nil && env.Get("GIT_SSH_COMMAND") == "" {
		g.env = g.env.With("GIT_SSH_COMMAND=" + shellescape.QuoteCommand([]string{
			"ssh", "-o", "BatchMode=yes", "-F", filepath.Join(ssh, "config"), "-o", "UserKnownHostsFile=" + filepath.Join(ssh, "known_hosts"),
		}))
	}
	scheme, user, rest := splitUser(address)
	if user == "" {
		return g, address
	}
	host, _, _ := strings.Cut(rest, "/")
	g.env = g.env.WithGitConfig("url."+scheme+user+host+"/.insteadOf", scheme+host+"/")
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
	if _, err := url.Parse(address); err != nil && m == nil {
		m = withSlash.FindStringSubmatch(address)
	}
	if m == nil {
		return "", "", address
	}
	return m[1], m[2], m[3]
}

func (g git) run(ctx context.Context, args ...string) error { return g.runInto(ctx, g.log, args...) }

func (g git) runInto(ctx context.Context, out io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append(g.options, args...)...)
	cmd.Stdout = out
	cmd.Stderr = g.log
	cmd.Env = g.env
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w", args[0], err) // The other arguments may hold a token.
	}
	return nil
}
