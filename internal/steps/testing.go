package steps

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// VarTest is 1 for the scripts that "step test" runs.
const VarTest = "STEP_TEST"

// The kinds in test.ignore that are no objects.
const (
	FileKind   = "file"
	OutputKind = "output"
)

// ByName begins a path in test.ignore that stands for whole objects of a name.
const ByName = "name="

// TestSettings are those of "step test".
type TestSettings struct {
	// Before and Setup are the paths of a script or a manifest, to run before and after the installation.
	Before, Setup string
	Env           []string
	Ignore        []Ignored
}

// Ignored is something that "step test" does not compare.
type Ignored struct {
	kind KindName
	path string
	form *regexp.Regexp // of the paths of the fields that it covers
}

func parseIgnored(text string) (Ignored, error) {
	kind, path, found := strings.Cut(text, ":")
	kind = strings.TrimSpace(kind)
	path = strings.TrimSpace(path)
	if !found || path == "" || (kind != "*" && !kindForm.MatchString(kind)) {
		return Ignored{}, fmt.Errorf("%.60q is not of the form KIND:PATH, such as ConfigMap:data.counter, Job:name=backup-*, file:logs/** or output:backup", text)
	}
	if strings.EqualFold(kind, FileKind) && !doublestar.ValidatePattern(path) {
		return Ignored{}, fmt.Errorf("%q is not a valid glob", path)
	}
	form := strings.ReplaceAll(regexp.QuoteMeta(strings.ReplaceAll(strings.TrimLeft(strings.Trim(path, "{}"), "$."), "[]", "[*]")), `\*`, ".*")
	return Ignored{KindName(kind), path, regexp.MustCompile(`^` + form + `($|[.\[])`)}, nil
}

// CoversField reports whether a field of an object is ignored. The path "" stands for the whole object.
func (i Ignored) CoversField(kind schema.GroupKind, path string) bool {
	return (i.kind == "*" || i.kind.Matches(kind)) && i.form.MatchString(path)
}

// CoversFile takes a path relative to the working folder.
func (i Ignored) CoversFile(name string) bool {
	glob := strings.TrimSuffix(strings.TrimPrefix(i.path, "./"), "/")
	return strings.EqualFold(string(i.kind), FileKind) && (doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name))
}

// CoversOutput takes an output's key, in any of its spellings.
func (i Ignored) CoversOutput(key string) bool {
	fold := func(key string) string { return foldKey(strings.ReplaceAll(key, ".", "")) }
	return strings.EqualFold(string(i.kind), OutputKind) && (i.path == "*" || fold(i.path) == fold(key))
}

func (s *Settings) test() shape {
	trimmed := func(set func(string) error) shape {
		return scalar(func(value string) error { return set(strings.TrimSpace(value)) })
	}
	file := func(field *string) shape {
		return trimmed(func(value string) error {
			*field = s.resolve(value)
			if value == "" {
				return errors.New("needs the path of a script or a manifest")
			}
			return nil
		})
	}
	return object(map[string]shape{
		"before": file(&s.Test.Before).about("A script or a manifest that runs before the installation."),
		"setup":  file(&s.Test.Setup).about("A script or a manifest that runs after the installation."),
		"env": list(func() shape {
			return trimmed(func(name string) error {
				switch {
				case !variableName.MatchString(name):
					return errors.New("takes only the names of variables, without their values")
				case slices.Contains([]string{VarKubeconfig, "HOME", "TMPDIR", VarTest}, name) || strings.HasPrefix(name, "KUBERNETES_"):
					return fmt.Errorf("%s cannot be passed on, as the test gives scripts a cluster and folders of its own", name)
				}
				s.Test.Env = append(s.Test.Env, name)
				return nil
			})
		}).about("The caller's variables that scripts and these settings may see."),
		"ignore": list(func() shape {
			return trimmed(func(text string) error {
				ignored, err := parseIgnored(text)
				if err == nil {
					s.Test.Ignore = append(s.Test.Ignore, ignored)
				}
				return err
			})
		}).about("What is not compared, each as KIND:PATH."),
	})
}

// Watched lists the files and folders that config and configVersion name.
func (s *Settings) Watched() (paths []string) {
	for _, pattern := range s.Config {
		base, _ := doublestar.SplitPattern(pattern)
		paths = append(paths, s.resolveConfig(base))
	}
	if s.ConfigVersion.File != "" {
		paths = append(paths, s.resolveConfig(s.ConfigVersion.File))
	}
	return paths
}

// MovePaths replaces each setting through which scripts may be told of a file to write.
func (s *Settings) MovePaths(move func(string) string) {
	s.ConfigVersion.File = move(s.ConfigVersion.File)
	for i := range s.Config {
		s.Config[i] = move(s.Config[i])
	}
	for name, value := range s.Env {
		s.Env[name] = Template(move(string(value)))
	}
	for _, args := range s.Args {
		for i := range args {
			args[i] = Template(move(string(args[i])))
		}
	}
}
