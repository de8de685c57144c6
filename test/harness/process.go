package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that a test started.
type Process struct {
	Cmd  *exec.Cmd
	t    testing.TB
	logs string
	done chan struct{}
}

// Result is how a program ended.
type Result struct {
	Code           int
	Stdout, Stderr string
	t              testing.TB
}

// Command prepares a program in the workspace, in a session of its own so that it has no terminal.
func (s *Site) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.Dir, s.Env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Launch starts a prepared program. Its output goes to files, which no orphan can hold up.
func (s *Site) Launch(cmd *exec.Cmd) *Process {
	s.T.Helper()
	p := &Process{Cmd: cmd, t: s.T, logs: s.T.TempDir(), done: make(chan struct{})}
	if cmd.Stdout == nil {
		stdout, err := os.Create(filepath.Join(p.logs, "stdout"))
		Must(s.T, err)
		defer stdout.Close()
		stderr, err := os.Create(filepath.Join(p.logs, "stderr"))
		Must(s.T, err)
		defer stderr.Close()
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	Must(s.T, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.done) }()
	s.T.Cleanup(func() {
		if !p.Ended() {
			_ = cmd.Process.Signal(syscall.SIGCONT)
			_ = cmd.Process.Signal(syscall.SIGTERM)
			<-p.done
		}
	})
	return p
}

// Start starts the binary.
func (s *Site) Start(args ...string) *Process {
	s.T.Helper()
	return s.Launch(s.Command(s.binaryFor(args), args...))
}

// Step runs the binary and checks its exit code.
func (s *Site) Step(code int, args ...string) Result {
	s.T.Helper()
	return s.Start(args...).Exits(code)
}

// Shell runs a command line, as if pasted, and checks its exit code.
func (s *Site) Shell(code int, line string) Result {
	s.T.Helper()
	return s.Launch(s.Command("bash", "-ec", line)).Exits(code)
}

// Kubectl runs kubectl, in the site's namespace if it has one, and returns its output.
func (s *Site) Kubectl(args ...string) string {
	s.T.Helper()
	if s.Namespace != "" {
		args = append([]string{"-n", s.Namespace}, args...)
	}
	return s.Launch(s.Command("env", append([]string{"kubectl"}, args...)...)).Exits(0).Stdout
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.Cmd.Process.Signal(sig))
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

func (p *Process) read(stream string) string {
	data, _ := os.ReadFile(filepath.Join(p.logs, stream))
	return string(data)
}

// AwaitLog waits for text on the error stream.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, text, func() bool { return p.Ended() || strings.Contains(p.read("stderr"), text) })
	Result{Stderr: p.read("stderr"), t: p.t}.Says(text)
}

// Wait waits for the process to exit. A signal's death is code -1.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * Patience):
		p.t.Fatalf("%q did not end:\n%s", p.Cmd.Args, p.read("stderr"))
	}
	return Result{Code: p.Cmd.ProcessState.ExitCode(), Stdout: p.read("stdout"), Stderr: p.read("stderr"), t: p.t}
}

// Exits waits for the process, and checks its exit code.
func (p *Process) Exits(code int) Result {
	p.t.Helper()
	r := p.Wait()
	if r.Code != code {
		p.t.Fatalf("%q: exit %d, want %d\n%s%s", p.Cmd.Args, r.Code, code, r.Stdout, r.Stderr)
	}
	return r
}

// Says checks that each text is in the output.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	Contains(r.t, r.Stdout+r.Stderr, texts...)
	return r
}

// Omits checks that no text is in the output.
func (r Result) Omits(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("the output has %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Contains checks that each text is in output.
func Contains(t testing.TB, output string, texts ...string) {
	t.Helper()
	if i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(output, text) }); i >= 0 {
		t.Fatalf("the output lacks %q:\n%s", texts[i], output)
	}
}

var offer = regexp.MustCompile(`(?m)(?:^  step .*\n)+|: step .*\n`)

// Offers lists the ways forward that a screen offers, each as lines to paste.
func Offers(screen string) []string {
	offers := offer.FindAllString(screen, -1)
	for i := range offers {
		offers[i] = strings.TrimPrefix(offers[i], ": ")
	}
	return offers
}

// Offer is the first way forward in the output.
func (r Result) Offer() string {
	r.t.Helper()
	offers := Offers(r.Stdout + r.Stderr)
	if len(offers) == 0 {
		r.t.Fatalf("no command is offered:\n%s%s", r.Stdout, r.Stderr)
	}
	return offers[0]
}
