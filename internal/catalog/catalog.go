// Package catalog writes the Task, the StepAction, the Pipelines and action.yml from one table of params.
package catalog

import (
	"embed"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

//go:embed templates
var templates embed.FS

// file is what a template is given.
type file struct {
	path, template string
	own, status    place
}

func paramsIn(p place) []param {
	return slices.DeleteFunc(params(), func(row param) bool { return row.in&p == 0 })
}

// Params are those that the file declares.
func (f file) Params() []param { return paramsIn(f.own) }

// StatusParams are those that a Pipeline hands to its status task.
func (f file) StatusParams() []param { return paramsIn(f.status) }

// Flags are the params that reach the binary as variables.
func (f file) Flags() []param {
	return slices.DeleteFunc(f.Params(), func(row param) bool { return row.notAFlag })
}

// Results are those of every Task.
func (file) Results() []result { return results() }

// Files returns the text of each file, by its path in the repository.
func Files() (map[string]string, error) {
	all, err := template.New("").Delims("<<", ">>").Funcs(template.FuncMap{
		"upper": func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) },
		"text": func(text string) (string, error) {
			quoted, err := yaml.Marshal(text)
			return strings.TrimSpace(string(quoted)), err
		},
	}).ParseFS(templates, "templates/*")
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, f := range []file{
		{path: "tasks/step/step.yaml", template: "task.tmpl", own: task},
		{path: "stepactions/step/step.yaml", template: "stepaction.tmpl", own: stepAction},
		{path: "pipelines/step-upgrade.yaml", template: "upgrade.tmpl", own: upgrade, status: upgradeStatus},
		{path: "pipelines/step-fleet.yaml", template: "fleet.tmpl", own: fleet, status: fleetStatus},
		{path: "action.yml", template: "action.tmpl", own: action},
	} {
		var text strings.Builder
		text.WriteString("# Written by `make generate`, from internal/catalog.\n")
		if err := all.ExecuteTemplate(&text, f.template, f); err != nil {
			return nil, err
		}
		files[f.path] = text.String()
	}
	return files, nil
}
