package apiserver_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// This file draws the charts, values and edits of TestGeneratedHelmSequences.

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// some keeps each piece with a chance of two in three.
func (d dice) some(separator string, pieces ...string) string {
	var kept []string
	for _, piece := range pieces {
		if !d.oneIn(3) {
			kept = append(kept, piece)
		}
	}
	return strings.Join(kept, separator)
}

const chartDefaults = "{text: default, pod: {user: 1000, group: 1000}}"

func (d dice) values() string {
	return "{" + d.some(", ", "text: "+d.pick("one", "two"), "pod: "+d.pick("{user: null}", "{user: 5, more: true}", "null"), "list: [1, {a: null}]") + "}"
}

// templates has one for each of some objects and hooks. group is that of the kind Note.
func (d dice) templates(group string) map[string]string {
	all := map[string]string{
		"settings": d.settings(),
		"secret":   d.secret(),
		"web":      d.web(),
		"note":     d.note(group),
		"extra":    "{apiVersion: v1, kind: ConfigMap, metadata: {" + d.pick("name: extra", "name: kept, annotations: {helm.sh/resource-policy: keep}") + "}}",
		"token":    d.hook("{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {%s}}, stringData: {made: 'in {{ .Release.Revision }}'}}"),
		"task":     d.hook(generatedJob("task", "%s")),
	}
	// In the order of their names, so that a seed always draws the same.
	for _, name := range []string{"extra", "note", "secret", "settings", "task", "token", "web"} {
		if d.oneIn(6) {
			all[name] = ""
		}
	}
	return all
}

func (d dice) settings() string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, labels: {%s}}\ndata:\n  values: {{ toJson .Values | quote }}\n%s  text: %s\n    line%s",
		d.some(", ", "tier: "+d.pick("web", "db")),
		d.some("", "  a: "+d.pick("one", "two")+"\n", "  installs: '{{ .Release.IsInstall }}'\n"),
		d.pick("|", "|+", "|-", ">+"),
		d.pick("", "\n", "\n\n"))
}

func (d dice) secret() string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {%s}\nstringData:\n  user: app\n%s",
		d.some(", ", "a: "+d.pick("b25l", "dHdv"), "both: b25l"),
		d.some("", "  b: {{ .Values.text }}\n", "  both: string\n", "  {{- if .Release.IsInstall }}\n  password: first\n  {{- end }}\n"))
}

func (d dice) web() string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {%sselector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: {{ .Values.text }}, env: [%s]}%s]}}}}`,
		d.some("", "replicas: "+d.pick("1", "2")+", "),
		d.some(", ", "{name: A, "+d.pick("value: plain", "valueFrom: {secretKeyRef: {name: db, key: user}}")+"}", "{name: B, value: b}"),
		d.pick("", ", {name: side, image: side}"))
}

func (d dice) note(group string) string {
	return fmt.Sprintf("{apiVersion: %s/v1, kind: Note, metadata: {name: a}, spec: {copies: 1, %s}}", group,
		d.some(", ", "text: {{ .Values.text }}", "tags: "+d.pick("[a]", "[a, b]"), "deep: "+d.pick("{p: 1}", "{q: 2}", "{p: 1, q: 2}")))
}

func (d dice) hook(template string) string {
	return fmt.Sprintf(template, fmt.Sprintf("helm.sh/hook: '%s', helm.sh/hook-weight: '%d', helm.sh/hook-delete-policy: '%s'",
		d.pick("pre-install", "pre-install,pre-upgrade", "pre-upgrade", "post-install", "post-upgrade", "post-install,post-upgrade", "pre-delete,post-delete", "pre-upgrade,post-upgrade"),
		d.IntN(3),
		d.pick("before-hook-creation", "before-hook-creation,hook-succeeded")))
}

func generatedJob(name, annotations string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + ", annotations: {" + annotations + "}},\n" +
		"  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: 'task:{{ .Release.Revision }}'}]}}}}"
}

// failingJob is the name of the one Job that fails.
const failingJob = "failing"

// failingHook runs last among those of its events.
func (d dice) failingHook(events string) string {
	return generatedJob(failingJob, "helm.sh/hook: '"+events+"', helm.sh/hook-weight: '9', helm.sh/hook-delete-policy: "+
		d.pick("before-hook-creation", "'before-hook-creation,hook-failed'"))
}

// edit is a change from outside: a merge patch, or a deletion if that is empty.
type edit struct{ resource, name, patch string }

func (d dice) edit() edit {
	edits := []edit{
		{"configmaps", "settings", `{"data": {"a": "edited", "theirs": "kept"}}`},
		{"configmaps", "settings", `{"metadata": {"labels": {"tier": null, "team": "theirs"}}}`},
		{"configmaps", "extra", ""},
		{"secrets", "db", `{"stringData": {"a": "edited", "b": "edited", "password": "rotated"}}`},
		{"deployments", "web", `{"spec": {"replicas": 5}}`},
		{"deployments", "web", ""},
		{"notes", "a", `{"spec": {"copies": 5, "deep": {"theirs": 3}}}`},
		{"notes", "a", `{"spec": {"copies": 7, "text": "edited", "tags": null}}`},
	}
	return edits[d.IntN(len(edits))]
}
