package github

import (
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/step-upgrade/step/internal/ci"
)

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

func escapeProperty(text string) string {
	return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(text))
}

// Groups opens log groups in which the runner obeys no commands. The runner does not keep the order between streams.
func (*Job) Groups(log io.Writer) ci.Group {
	return func(title string) func() {
		token := rand.Text()
		fmt.Fprintf(log, "::group::%s\n::stop-commands::%s\n", escapeData(title), token)
		// The script's last line may be unfinished.
		return func() { fmt.Fprintf(log, "\n::%s::\n::endgroup::\n", token) }
	}
}

func (j *Job) annotate(log io.Writer, a ci.Annotation) {
	properties := "title=step"
	if a.File != "" {
		properties = "file=" + escapeProperty(j.inWorkspace(a.File)) + "," + properties
	}
	if a.Line > 0 {
		properties += fmt.Sprintf(",line=%d", a.Line)
	}
	fmt.Fprintf(log, "::error %s::%s\n", properties, escapeData(a.Message))
}

// inWorkspace names a file as GitHub does, from the repository's root. Any other file keeps its name.
func (j *Job) inWorkspace(file string) string {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return file
	}
	relative, err := filepath.Rel(j.Env.Get("GITHUB_WORKSPACE"), absolute)
	if err != nil || !filepath.IsLocal(relative) {
		return file
	}
	return relative
}

var leadingColons = regexp.MustCompile(`(?m)^([\s\pZ]*):(:)`)

// Inert breaks up both forms of a workflow command. In JSON the change is an escape, which decodes to the same text.
func (*Job) Inert(w io.Writer, json bool) io.Writer {
	if json {
		return inert{w: w, brackets: `#\u0023[`}
	}
	return inert{w: w, brackets: `##\[`}
}

type inert struct {
	w        io.Writer
	brackets string // stands in for "##[", which the runner obeys anywhere in a line
}

func (i inert) Write(p []byte) (int, error) {
	text := strings.ReplaceAll(string(p), "##[", i.brackets)
	text = leadingColons.ReplaceAllString(text, `$1:\$2`)
	_, err := io.WriteString(i.w, text)
	return len(p), err
}
