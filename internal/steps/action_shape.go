package steps

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file reads the documents of an action step.

// kindOfText tells a file that has a document in step's own API group from a manifest.
func kindOfText(text []byte) Kind {
	if !bytes.Contains(text, []byte(ActionGroup+"/v")) {
		return Manifest
	}
	roots, _ := document.Parse(text) // Reading the step as its kind reports the fault.
	roots = slices.DeleteFunc(roots, func(root *yaml.Node) bool { return !isAction(root) })
	for _, d := range definitions() {
		if d.document != "" && slices.ContainsFunc(roots, func(root *yaml.Node) bool { return entryOf(root, "kind").Value == d.document }) {
			return d.kind
		}
	}
	if len(roots) > 0 {
		return Actions
	}
	return Manifest
}

func isAction(root *yaml.Node) bool {
	return strings.HasPrefix(entryOf(root, "apiVersion").Value, ActionGroup+"/")
}

// Parts reads an action step, with its placeholders replaced as far as they are known.
func (r *Release) Parts(s Step, facts Facts) ([]Part, error) {
	roots, err := document.Parse(s.text)
	if err != nil {
		return nil, problemIn(s.Path, err)
	}
	var problems Problems
	var parts []Part
	if s.Kind.definition().document != "" && len(roots) > 1 {
		return nil, &Problem{Path: s.Path, Line: roots[1].Line, Text: s.Kind.WithArticle() + " needs a file of its own"}
	}
	for _, root := range roots {
		d := &decoder{path: s.Path, problems: &problems, replacer: &values.Replacer{Scope: r.Scope(s, facts)}}
		if action := d.action(root, r.Home(s).ManifestNamespace()); action != nil {
			if patch, patches := action.(*Patch); patches && !patch.ChoosesSecrets() {
				r.Relocate(s, facts, patch.Body)
			}
			written, err := values.FromYAML(root)
			if err != nil && problems.Err() == nil {
				problems.Add(valuesProblem(s.Path, root, err))
			}
			digest := digestSources([]Source{{Text: written.JSON()}, {Text: []byte(d.replacer.Uses.Fingerprint())}})
			if s.Kind == Actions { // No other kind has its parts recorded.
				digest = r.salter.digest(digest, r.Home(s).setOf(d.replacer.Uses))
			}
			parts = append(parts, Part{Action: action, Line: root.Line, Digest: digest, Unknown: d.replacer.Uses.Unknown()})
		}
	}
	return parts, problems.Err()
}

func (d *decoder) action(root *yaml.Node, namespace string) Action {
	readers := actionReaders(namespace)
	kind := entryOf(root, "kind")
	version := entryOf(root, "apiVersion")
	switch {
	case !isAction(root):
		d.problems.Addf(d.path, root.Line, "is no action, and a file with actions cannot also hold objects; give them a step of their own")
	case version.Value != ActionVersion:
		d.problems.Addf(d.path, version.Line, "this version of step knows only the apiVersion %s", ActionVersion)
	case readers[kind.Value] == nil:
		hint := Suggest(kind.Value, slices.Sorted(maps.Keys(readers)))
		d.problems.Addf(d.path, cmp.Or(kind.Line, root.Line), "unknown kind of action %.40q%s", kind.Value, hint)
	default:
		action, fields := readers[kind.Value]()
		d.read(fields, root)
		return action
	}
	return nil
}

// actionShape is that of a document in step's own API group.
func actionShape(fields map[string]shape, required ...string) shape {
	fields["apiVersion"] = scalar(func(string) error { return nil })
	fields["kind"] = scalar(func(string) error { return nil })
	return object(fields, required...)
}

// actionReaders gives, by kind, a new action and the shape that fills it in.
func actionReaders(namespace string) map[string]func() (Action, shape) {
	objects := func(field *Chosen, check func(Choice) error) shape {
		return list(func() shape { return choice(namespace, field, check) }).nonEmpty().about("The objects, each by name, by selector, or all of a kind.")
	}
	optional := func(field *bool) shape { return boolean(field).about("Succeed if an object is missing.") }
	readers := map[string]func() (Action, shape){
		"Delete": func() (Action, shape) {
			a := new(Delete)
			return a, actionShape(map[string]shape{
				"objects": objects(&a.Chosen, checkDeleted),
				"cascade": oneOf(map[string]func(){
					"orphan":     func() { a.Orphan = true },
					"background": nil,
				}).about(`With "orphan", what belongs to the objects stays.`),
			}, "objects")
		},
		"Patch": func() (Action, shape) {
			a := new(Patch)
			return a, actionShape(map[string]shape{
				"objects": objects(&a.Chosen, nil), "optional": optional(&a.Optional),
				"patch": content(&a.Body).nonEmpty().about("The fields to set. A null removes one."),
				"type": oneOf(map[string]func(){
					"strategic": func() { a.Strategic = true },
					"merge":     nil,
				}).about(`"merge" replaces lists, and "strategic" merges those of built-in kinds by key.`),
			}, "objects", "patch")
		},
		"Scale": func() (Action, shape) {
			a := new(Scale)
			return a, actionShape(map[string]shape{
				"objects": objects(&a.Chosen, nil), "optional": optional(&a.Optional),
				"replicas": scalar(a.setReplicas).about(`A count, or "previous" for the count from before this upgrade.`),
			}, "objects", "replicas")
		},
		"Restart": func() (Action, shape) {
			a := new(Restart)
			return a, actionShape(map[string]shape{"objects": objects(&a.Chosen, nil), "optional": optional(&a.Optional)}, "objects")
		},
		"Wait": func() (Action, shape) {
			a := new(Wait)
			return a, actionShape(map[string]shape{
				"objects": objects(&a.Chosen, nil),
				"until":   condition(&a.Until).about(`CEL over "object". Default: until it is ready.`),
				"failIf":  condition(&a.FailIf).about(`CEL over "object" that ends the wait as a failure.`),
			}, "objects")
		},
		"MigrateStorage": func() (Action, shape) {
			a := new(MigrateStorage)
			return a, actionShape(map[string]shape{"crd": scalar(func(value string) error {
				a.CRD = strings.TrimSpace(value)
				if !isCRDName(a.CRD) {
					return errors.New("expected a CRD's name, such as widgets.example.com")
				}
				return nil
			}).about("The name of the CRD.")}, "crd")
		},
	}
	for _, d := range definitions() {
		if d.read != nil {
			readers[d.document] = func() (Action, shape) { return d.read(namespace) }
		}
	}
	return readers
}

func (a *Scale) setReplicas(value string) (err error) {
	a.Previous = strings.EqualFold(strings.TrimSpace(value), "previous")
	if a.Previous {
		return nil
	}
	if a.Replicas, err = strconv.ParseInt(strings.TrimSpace(value), 10, 32); err != nil || a.Replicas < 0 {
		return errors.New(`expected a whole number from 0 up, or "previous"`)
	}
	return nil
}

// content reads part of an object, with placeholders replaced as in a manifest.
func content(field *map[string]any) shape {
	return shape{schema: &Schema{Type: []string{"object", "string"}}, read: func(d *decoder, n *yaml.Node) {
		written, err := values.FromYAML(n)
		if err == nil && !written.IsMap() {
			err = errors.New(`expected "key: value" entries, not text or a list`)
		}
		if err == nil {
			*field = written.Plain().(map[string]any)
			if d.replacer != nil {
				*field, err = d.replacer.Object(*field)
			}
		}
		if err != nil {
			d.problems.Add(valuesProblem(d.path, n, err))
		}
	}}
}

// condition reads CEL. It is shown as it was written, so that no value reaches a log.
func condition(field **expression.Condition) shape {
	return shape{verbatim: true, schema: &Schema{Type: []string{"string", "boolean"}}, read: func(d *decoder, n *yaml.Node) {
		scalar(func(written string) (err error) {
			text := written
			if d.replacer != nil {
				text, err = d.replacer.Expression(written)
			}
			if err == nil {
				*field, err = expression.Compile(text, written)
			}
			return err
		}).read(d, n)
	}}
}

// HelmRelease reads a Helm step. It is nil for any other step, for one with a fault, and while its name or namespace is not known.
func (r *Release) HelmRelease(s Step, facts Facts) *HelmRelease {
	if s.Kind != Helm {
		return nil
	}
	parts, err := r.Parts(s, facts)
	if err != nil || len(parts) != 1 {
		return nil
	}
	h := parts[0].Action.(*HelmRelease)
	roots, _ := document.Parse(s.text) // It has just been parsed.
	nameDepends := values.Mentioned([]byte(entryOf(roots[0], "release").Value + entryOf(roots[0], "namespace").Value))
	if parts[0].Unknown != nil && nameDepends {
		return nil
	}
	return h
}
