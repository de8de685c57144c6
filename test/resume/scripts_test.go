package resume_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// Each file of testdata is a tree with safe and unsafe scripts side by side. A script's first comment gives its verdict and what it shows.
// Its lines "# report: TEXT" have to be in the report on it.
func TestScriptsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	trees, err := filepath.Glob("testdata/scripts/*.txtar")
	harness.Must(t, err)
	if len(trees) == 0 {
		t.Fatal("testdata/scripts has no trees")
	}
	verdict, reported := regexp.MustCompile(`(?m)^# (safe|unsafe): \w`), regexp.MustCompile(`(?m)^# report: (.*)`)
	for _, tree := range trees {
		t.Run(filepath.Base(tree), func(t *testing.T) {
			files, err := os.ReadFile(tree)
			harness.Must(t, err)
			s := newSite(t, string(files))
			s.Env = append(s.Env, "PATH="+harness.HelmFolder(t)+":"+strings.TrimPrefix(s.Env[0], "PATH="))
			said := s.Step(1, "test")
			scripts, err := filepath.Glob(s.Path("upgrades/v1.1/migrate/*.sh"))
			harness.Must(t, err)
			harness.Equal(t, "rows", strings.Count(said.Stdout, "  v1.0.0  "), len(scripts))
			for _, script := range scripts {
				id := "migrate/" + filepath.Base(script)
				text := s.Read("upgrades/v1.1/" + id)
				if want := verdict.FindStringSubmatch(text)[1]; !regexp.MustCompile(`(?m)^` + id + ` +v1.0.0 +` + want).MatchString(said.Stdout) {
					t.Errorf("%s should be %s:\n%s", id, want, said.Stdout)
					continue
				}
				_, report, _ := strings.Cut(said.Stdout, id+" is unsafe:")
				report, _, _ = strings.Cut(report, "\n\n")
				for _, line := range reported.FindAllStringSubmatch(text, -1) {
					harness.Contains(t, report, line[1])
				}
			}
		})
	}
}
