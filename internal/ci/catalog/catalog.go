// Package catalog writes the Task, the StepAction, the Pipelines and action.yml from one table of params.
package catalog

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/steps"
)

//go:embed templates
var templates embed.FS

// Installation is what differs from one cluster to the next.
type Installation struct {
	// Namespace has the Tekton resources, and RecordNamespace the record. Both are empty
	// in the repository's files, which go wherever they are applied.
	Namespace, RecordNamespace string
	Component                  steps.Component
	Image                      string
	OpenShift, AllowAtOnce     bool
}

// LogSecret is the Secret of keepLog.
func (i Installation) LogSecret() string { return store.LogSecret(i.Component) }

// file is what a template is given.
type file struct {
	Installation
	path, template string
	own, status    place
	// Fleet and Waves are set for what is written for one fleet.
	Fleet Fleet
	Waves []wave
}

func paramsIn(p place) []param {
	return slices.DeleteFunc(params(), func(row param) bool { return row.in&p == 0 })
}

// Params are those that the file declares.
func (f file) Params() []param {
	rows := paramsIn(f.own)
	for i := range rows {
		if rows[i].Name == "image" {
			rows[i].Default = f.Image
		}
		if rows[i].Name == "dir" {
			rows[i].Default = cmp.Or(f.Fleet.Dir, rows[i].Default)
		}
		if rows[i].Name == "fleet-file" {
			rows[i].Default = f.Fleet.File
		}
	}
	return rows
}

// StatusParams are those of its own that a Pipeline hands to its status task.
func (f file) StatusParams() []param {
	own := f.Params()
	return slices.DeleteFunc(paramsIn(f.status), func(row param) bool {
		return !slices.ContainsFunc(own, func(declared param) bool { return declared.Name == row.Name })
	})
}

// Flags are the params that reach the binary as variables.
func (f file) Flags() []param {
	return slices.DeleteFunc(f.Params(), func(row param) bool { return row.notAFlag })
}

// Results are those of every Task.
func (file) Results() []result { return results() }

// Level is the argument by which a binary tells that the file is newer than itself.
func (file) Level() string { return tekton.LevelArgument() }

func tektonFiles() []file {
	return []file{
		{path: "pipelines/rbac.yaml", template: "rbac.tmpl"},
		{path: "tasks/step/step.yaml", template: "task.tmpl", own: task},
		{path: "stepactions/step/step.yaml", template: "stepaction.tmpl", own: stepAction},
		{path: "pipelines/step-upgrade.yaml", template: "upgrade.tmpl", own: upgrade, status: upgradeStatus},
		{path: "pipelines/step-fleet.yaml", template: "fleet.tmpl", own: fleet, status: fleetStatus},
		{path: "pipelines/step-rollback.yaml", template: "rollback.tmpl", own: rollback, status: upgradeStatus},
	}
}

func (i Installation) write(files []file) ([]string, error) {
	all, err := template.New("").Delims("<<", ">>").Funcs(template.FuncMap{
		"upper": func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) },
		"list":  func(names ...string) []string { return names },
		"quoted": func(text string) (string, error) {
			quoted, err := json.Marshal(text)
			return string(quoted), err
		},
		"text": func(text string) (string, error) {
			quoted, err := yaml.Marshal(text)
			return strings.TrimSpace(string(quoted)), err
		},
	}).ParseFS(templates, "templates/*")
	if err != nil {
		return nil, err
	}
	var texts []string
	for _, f := range files {
		f.Installation = i
		var text strings.Builder
		if err := all.ExecuteTemplate(&text, f.template, f); err != nil {
			return nil, err
		}
		texts = append(texts, text.String())
	}
	return texts, nil
}

// Resources is all that an installation needs, as one stream of documents.
func (i Installation) Resources() (string, error) {
	texts, err := i.write(tektonFiles())
	header := fmt.Sprintf("# For Pipelines in namespace %s, and the record of the component %q in namespace %s.\n", i.Namespace, i.Component, i.RecordNamespace)
	return header + strings.Join(texts, "---\n"), err
}

// Files returns the text of each of the repository's files, by its path.
func Files() (map[string]string, error) {
	files := append(tektonFiles(), file{path: "action.yml", template: "action.tmpl", own: action})
	texts, err := Installation{Image: defaultImage}.write(files)
	if err != nil {
		return nil, err
	}
	byPath := map[string]string{}
	for n, f := range files {
		byPath[f.path] = "# Written by `make generate`, from internal/ci/catalog.\n" + texts[n]
	}
	return byPath, nil
}
