package steps

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/image"
)

const maxKeepLog = 10_000

// Hook is a moment at which a repeatable script runs, under the lock and with no checkpoint.
type Hook string

// The hooks.
const (
	HookCheck    Hook = "check"
	HookPrepared Hook = "prepared"
	HookApplied  Hook = "applied"
	HookAborted  Hook = "aborted"
	HookFailed   Hook = "failed"
)

// Settings is step.yaml. Its paths are resolved against the file's folder.
type Settings struct {
	Path              string // "" when there is no file
	Name              Component
	Namespace         string
	ClusterName       string
	ManifestNamespace string
	Ignore            []string
	Timeout           time.Duration
	Retries           int
	Env               map[string]Template
	Args              map[Stage][]Template
	ConfigVersion     ConfigVersion
	Config            []string // nil unless the settings have the key
	Follow            Follow
	Labels            map[string]string // of the record
	KeepLog           int
	Hooks             map[Hook]string // a path is empty only in settings that have faults
	References        []Reference
	Ready             []ReadyRule
	// Strict makes refusals of the warnings of preflight.
	Strict bool
	// Prune has the objects deleted that leave the manifests of apply/.
	Prune bool
	Test  TestSettings
	// Registry is where images are moved to, or is empty.
	Registry image.Registry
	// Given are the values that the caller gave, which come last.
	Given []ValuesFile

	values   []valuesPath // nil unless the settings have the key
	public   pathSet      // the values that are not masked
	ownHooks []string     // the paths of the hooks that go wherever the tree goes
	images   image.Rules
	include  []string // globs of further files for a package
	window   *yaml.Node
	caller   Caller
	cluster  Template // clusterName as it was written
}

// Follow is the rule for which release may follow which.
type Follow string

// The rules. The zero value is FollowVersion.
const (
	FollowVersion Follow = "version" // by their numbers
	FollowTree    Follow = "tree"    // also by their order in the tree
)

// ConfigVersion says where the user's own configuration names its version.
type ConfigVersion struct{ File, Path string }

// Need says how much of the settings a command depends on. The rest is not read, so that
// a fault or an unset variable there cannot keep a person from looking or repairing.
type Need int

// What a command needs, each including the one before.
const (
	NeedRecord  Need = iota // name and namespace
	NeedCluster             // and clusterName and labels
	NeedConfig              // and configVersion
	NeedAll
)

// CheckHookOptions reports options in hooks, which take none. A hook that is also a step is that step's business.
func (s *Settings) CheckHookOptions(release *Release) error {
	var problems Problems
	for _, path := range slices.Sorted(maps.Values(s.Hooks)) {
		if !slices.ContainsFunc(release.Steps, func(step Step) bool { return step.Path == path }) {
			refuseOptions(path, Script, "is for steps, not hooks; defaults.timeout limits a hook", &problems)
		}
	}
	return problems.Err()
}

// FindSettings is the path of the settings file in dir, or "" when it has none.
func FindSettings(dir string) (string, error) { return findFile(dir, "step") }

// findFile finds base.yaml or base.yml in any letter case.
func findFile(dir, base string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	found := ""
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); name == base+".yaml" || name == base+".yml" {
			if found != "" {
				return "", &Problem{Path: found, Text: fmt.Sprintf("stands beside %s; keep one of them", entry.Name())}
			}
			found = filepath.Join(dir, entry.Name())
		}
	}
	return found, nil
}

// LoadSettings reads the file at path; "" gives the defaults. Keys that flags have
// overridden are not read. On error, it also returns what could be read.
func LoadSettings(path string, need Need, caller Caller) (*Settings, error) {
	s := &Settings{
		Path:   path,
		caller: caller,
		Env:    map[string]Template{},
		Args:   map[Stage][]Template{},
		Hooks:  map[Hook]string{},
		Labels: map[string]string{},
	}
	if path == "" {
		return s, nil
	}
	root, err := readDocument(path)
	if err != nil {
		return s, err
	} else if root == nil {
		root = &yaml.Node{Kind: yaml.MappingNode} // Its comments are still checked.
	}
	s.nameCluster(root)
	fields := s.fields()
	for name, field := range fields {
		from, early := map[string]Need{
			"name":          NeedRecord,
			"namespace":     NeedRecord,
			"clusterName":   NeedCluster,
			"labels":        NeedCluster,
			"configVersion": NeedConfig,
		}[name]
		if needed := need == NeedAll || (early && need >= from); !needed || caller.Overridden[name] {
			field.read = func(*decoder, *yaml.Node) {}
			fields[name] = field
		}
	}
	var problems Problems
	(&decoder{path: path, problems: &problems}).read(object(fields), root)
	if need == NeedAll {
		refuseOptions(path, Manifest, `belongs in a step's own file; "defaults" sets timeout and retries for all`, &problems)
	}
	return s, problems.Err()
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (s *Settings) fields() map[string]shape {
	env := s.lookup
	text := func(set func(string) error) shape { return expanded(env, set) }
	plain := func(field *string) shape {
		return text(func(value string) error {
			*field = value
			return nil
		})
	}
	namespace := func(field *string) shape {
		return text(func(value string) (err error) {
			*field, err = ParseNamespace(value)
			return err
		})
	}
	count := func(field *int, most int) shape {
		return text(func(value string) (err error) {
			*field, err = parseCount(value, most)
			return err
		})
	}
	globs := func(field *[]string) shape {
		return list(func() shape {
			return text(func(value string) error {
				if _, err := path.Match(value, ""); err != nil || value == "" {
					return fmt.Errorf("%q is not a valid glob", value)
				}
				*field = append(*field, value)
				return nil
			})
		})
	}
	template := func(set func(Template)) shape {
		return scalar(func(raw string) error {
			err := Template(raw).check(env)
			if err == nil {
				set(Template(raw))
			}
			return err
		})
	}

	args := map[string]shape{}
	for _, stage := range Stages() {
		args[string(stage)] = list(func() shape {
			return template(func(t Template) { s.Args[stage] = append(s.Args[stage], t) })
		})
	}
	hooks := map[string]shape{}
	for _, hook := range []Hook{HookCheck, HookPrepared, HookApplied, HookAborted, HookFailed} {
		hooks[string(hook)] = scalar(func(raw string) error {
			value, err := Template(raw).Expand(env)
			s.Hooks[hook] = ""
			if err == nil {
				s.Hooks[hook] = s.resolve(strings.TrimSpace(value))
			}
			if err == nil && !filepath.IsAbs(strings.TrimSpace(value)) {
				s.ownHooks = append(s.ownHooks, s.Hooks[hook])
			}
			return err
		})
	}

	return map[string]shape{
		"name": text(func(value string) (err error) {
			s.Name, err = ParseComponent(value)
			return err
		}).about("The component. Its record is the ConfigMap step-<name>."),
		"namespace": namespace(&s.Namespace).about("The namespace of the record. Default: kube-system."),
		"clusterName": scalar(func(raw string) (err error) {
			s.ClusterName, err = s.expandClusterName(raw)
			return err
		}).about("Once recorded, every write must give the same name."),
		"manifestNamespace": namespace(&s.ManifestNamespace).about("The namespace of objects that name none. Default: default."),
		"ignore":            globs(&s.Ignore).about("Globs of files that are not steps."),
		"config": globs(&s.Config).first(func() {
			s.Config = []string{}
		}).about("Globs of the files that prepare edits. Default: the files that git tracks."),
		"follow": text(func(value string) error {
			s.Follow = Follow(strings.ToLower(value))
			if s.Follow != FollowTree && s.Follow != FollowVersion {
				return fmt.Errorf(`expected "tree" or "version", not %.40q`, value)
			}
			return nil
		}).about(`With "tree", each release may follow the one before it in the tree, whatever their numbers.`),
		"labels": dictionary(strings.TrimSpace, func(key string) shape {
			return text(func(value string) error {
				s.Labels[key] = value
				return checkLabel(key, value)
			})
		}).about("Labels for the record's ConfigMap, and for the Secret of keepLog."),
		"keepLog": count(&s.KeepLog, maxKeepLog).about("How many of a failed step's last lines to keep in a Secret."),
		"args":    object(args).about("Arguments of each stage's scripts."),
		"hooks":   object(hooks).about("Repeatable scripts that run under the lock."),
		"defaults": object(map[string]shape{
			"timeout": text(func(value string) (err error) {
				s.Timeout, err = ParseDuration(value)
				return err
			}),
			"retries": count(&s.Retries, maxRetries),
		}).about("Options of steps that do not set their own."),
		"configVersion": object(map[string]shape{
			"file": plain(&s.ConfigVersion.File),
			"path": plain(&s.ConfigVersion.Path),
		}, "file", "path").about("The file, and the dotted path in it, where your configuration names its version."),
		"env": dictionary(strings.TrimSpace, func(key string) shape {
			if !variableName.MatchString(key) {
				return scalar(func(string) error { return fmt.Errorf("%.60q is not a variable's name", key) })
			}
			return template(func(t Template) { s.Env[key] = t })
		}).about("Variables for scripts and hooks."),
		"strict": text(func(value string) (err error) {
			s.Strict, err = parseSwitch(value)
			return err
		}).about("Refuse a run for what preflight would only warn of."),
		"prune": text(func(value string) (err error) {
			s.Prune, err = parseSwitch(value)
			return err
		}).about("Delete the objects that leave the manifests of apply/."),
		"values": valuesPaths(func() string { return s.Path }, &s.values).
			about("Files of values, merged in order. With this key, placeholders in manifests are replaced."),
		"registry": text(s.setRegistry).about("The registry to which images are moved, unless --registry names another."),
		"images":   imageRules(&s.images),
		"package": object(map[string]shape{
			"include": globs(&s.include).about("Globs of files that go in although no step is seen to read them."),
		}).about("Settings of step package."),
		"public":     list(s.publicPath).about("Paths of values that are not secret. They are shown in logs and diffs, unless they reach a Secret."),
		"window":     s.keepWindow().about("When an upgrade may begin to change the cluster."),
		"ready":      list(s.readyRule).about("When objects of a kind are ready, or have failed, in CEL."),
		"test":       s.test().about("Settings of step test."),
		"references": list(s.reference).about("Fields that name versioned objects, beyond those in pod templates."),
	}
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("expected true or false, not %.40q", text)
}

func (s *Settings) resolve(name string) string { return relativeTo(s.Path, name) }

// relativeTo resolves a name that stands in a file.
func relativeTo(file, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file), name)
}

// expanded reads text in which ${VAR} stands for a variable.
func expanded(env Lookup, set func(string) error) shape {
	return scalar(func(raw string) error {
		value, err := Template(raw).Expand(env)
		if err != nil {
			return err
		}
		return set(strings.TrimSpace(value))
	})
}
