package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

type parser struct {
	namespace string
	scope     *values.Scope // nil if placeholders are only text
	mask      *mask.Masker
	built     bool
	revision  int // of a chart's release, or 0 for a manifest
	objects   []*Object
	problems  steps.Problems
}

// parse reads a step's objects, and reports every bad document by file and line.
func (p *parser) parse(step steps.Step) ([]*Object, error) {
	sources, err := step.Sources()
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		p.source(source)
	}
	first := map[identity]*Object{}
	for _, o := range p.objects {
		if other := first[o.identity()]; other != nil && o.NameKnown() {
			p.problems.Add(o.problem("is also at %s:%d, in the same step", other.Path, other.Line))
		}
		first[o.identity()] = o
	}
	return p.objects, p.problems.Err()
}

// document takes one document: nothing, an object, or a list of them.
func (p *parser) document(data []byte, path string, line int) {
	var list struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	var object fields
	switch data = bytes.TrimSpace(data); {
	case string(data) == "null" || string(data) == "{}":
		return
	case bytes.HasPrefix(data, []byte("[")):
		_ = json.Unmarshal(data, &list.Items) // It is valid JSON.
	case utiljson.Unmarshal(data, &object) != nil:
		p.problems.Addf(path, line, "is not a Kubernetes object")
		return
	default:
		_, hasItems := object["items"]
		kind, _ := object["kind"].(string)
		if kind != "List" && (!hasItems || !strings.HasSuffix(kind, "List")) {
			p.object(&Object{Unstructured: &unstructured.Unstructured{Object: object}, Path: path, Line: line})
			return
		}
		if json.Unmarshal(data, &list) != nil {
			p.problems.Addf(path, line, "the items of a %s must be a list", kind)
		}
	}
	for _, item := range list.Items {
		// The items of a ConfigMapList need not say what they are.
		var typed fields
		if kind := strings.TrimSuffix(list.Kind, "List"); kind != "" && utiljson.Unmarshal(item, &typed) == nil && typed != nil && typed["kind"] == nil {
			typed["apiVersion"], typed["kind"] = list.APIVersion, kind
			item, _ = json.Marshal(typed) // It came from JSON.
		}
		p.document(item, path, line)
	}
}

func (p *parser) object(o *Object) {
	if p.revision > 0 {
		nameGenerated(o, p.revision)
	}
	o.written = o.GetKind() + " " + o.GetName()
	var errs []error
	if o.GroupVersionKind().Group == steps.ActionGroup {
		p.problems.Addf(o.Path, o.Line, "is an action, which needs a file of its own directly in the stage's folder")
		return
	} else if err := p.replace(o); err != nil {
		errs = []error{err}
	} else if errs = o.normalize(p.namespace); o.unknown != nil && o.GetKind() != "" && o.GetName() != "" {
		errs = nil // It is checked once all of it is known.
	}
	p.mask.Learn(o.Unstructured)
	for _, err := range errs {
		if p.scope != nil || p.revision > 0 {
			err = p.mask.Error(err)
		}
		if o.GetKind() == "" || o.GetName() == "" {
			p.problems.Addf(o.Path, o.Line, "%v", err)
		} else {
			p.problems.Add(o.problem("%v", err))
		}
	}
	if len(errs) == 0 || (p.revision > 0 && o.GetName() != "") {
		p.objects = append(p.objects, o)
	}
}

// replace puts the values into an object.
func (p *parser) replace(o *Object) error {
	if p.scope == nil {
		return nil
	}
	if p.built {
		decodePlaceholders(o.Unstructured)
	}
	if kindOf(o.Unstructured) == kindSecret {
		p.mask.LearnSecret(o.Object, *p.scope)
	}
	replacer := values.Replacer{Scope: *p.scope}
	replaced, err := replacer.Object(o.Object)
	if err == nil {
		o.Object, o.unknown = replaced, replacer.Uses.Unknown()
	}
	return err
}

// decodePlaceholders makes text again of those entries of a Secret in which kustomize has encoded a placeholder.
func decodePlaceholders(u *unstructured.Unstructured) {
	for key, encoded := range mask.SecretData(u) {
		if plain, _ := base64.StdEncoding.DecodeString(encoded); values.Mentioned(plain) && kube.Text(u.Object, "stringData", key) == "" &&
			unstructured.SetNestedField(u.Object, string(plain), "stringData", key) == nil {
			unstructured.RemoveNestedField(u.Object, "data", key)
		}
	}
}

func (p *parser) source(source steps.Source) {
	p.built, source.Rendered = source.Built, p.revision > 0
	documents, err := source.Documents()
	p.problems.Add(err)
	for _, d := range documents {
		p.document(d.JSON, source.Path, d.Line)
	}
}
