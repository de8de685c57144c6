package object

import (
	"cmp"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// Parser reads objects.
type Parser struct {
	// Namespace is for those that name none.
	Namespace string
	// Mask is shown each Secret.
	Mask *mask.Masker
	// KeepsStringData has a Secret sent as it was written, as Helm does.
	KeepsStringData bool
	// Edit, if set, may change each object before it is checked.
	Edit func(o *Object, source steps.Source) error
}

// Parse reports every bad document by file and line. With an error, it still returns every object that has a name.
func (p Parser) Parse(sources []steps.Source) ([]*Object, error) {
	r := &reader{Parser: p}
	// Decoding is most of the work, and is done in parallel. The objects are then taken in order.
	decoded := make([]decodedSource, len(sources))
	onAllCores(len(sources), func(i int) { decoded[i] = decode(sources[i]) })
	for i, source := range sources {
		r.problems.Add(decoded[i].err)
		for n, d := range decoded[i].documents {
			r.item(decoded[i].contents[n], source, d.Line)
		}
	}
	return r.objects, r.problems.Err()
}

// decodedSource has the content of each document. One that is no JSON stays bytes, and so is no object.
type decodedSource struct {
	documents []steps.Document
	contents  []any
	err       error
}

func decode(source steps.Source) (d decodedSource) {
	d.documents, d.err = source.Documents()
	d.contents = make([]any, len(d.documents))
	onAllCores(len(d.documents), func(i int) {
		if err := utiljson.Unmarshal(d.documents[i].JSON, &d.contents[i]); err != nil {
			d.contents[i] = d.documents[i].JSON
		}
	})
	return d
}

type reader struct {
	Parser
	objects  []*Object
	problems steps.Problems
}

// item takes one document, or an item of a list: nothing, an object, or a list of them.
func (r *reader) item(content any, source steps.Source, line int) {
	switch content := content.(type) {
	case nil:
	case []any:
		for _, item := range content {
			r.item(item, source, line)
		}
	case fields:
		if isList(content) {
			r.list(content, source, line)
		} else if len(content) > 0 {
			r.object(&Object{Unstructured: &unstructured.Unstructured{Object: content}, Path: source.Path, Line: line}, source)
		}
	default:
		r.problems.Addf(source.Path, line, "is not a Kubernetes object")
	}
}

func isList(content fields) bool {
	_, hasItems := content["items"]
	kind := kube.Text(content, "kind")
	return kind == "List" || (hasItems && strings.HasSuffix(kind, "List"))
}

func (r *reader) list(content fields, source steps.Source, line int) {
	kind := kube.Text(content, "kind")
	items, isList := content["items"].([]any)
	if !isList && content["items"] != nil {
		r.problems.Addf(source.Path, line, "the items of a %s must be a list", kind)
	}
	for _, item := range items {
		// The items of a ConfigMapList need not say what they are.
		if typed, isMap := item.(fields); isMap && kind != "List" && typed["kind"] == nil {
			typed["apiVersion"] = kube.Text(content, "apiVersion")
			typed["kind"] = strings.TrimSuffix(kind, "List")
		}
		r.item(item, source, line)
	}
}

func (r *reader) object(o *Object, source steps.Source) {
	if o.GroupVersionKind().Group == steps.ActionGroup {
		r.problems.Addf(o.Path, o.Line, "is an action, which needs a file of its own directly in the stage's folder")
		return
	}
	o.written = o.GetKind() + " " + cmp.Or(o.GetName(), o.GetGenerateName())
	faults := r.complete(o, source)
	r.Mask.Learn(o.Unstructured)
	named := o.GetKind() != "" && o.GetName() != ""
	for _, fault := range faults {
		if named {
			r.problems.Add(o.Problemf("%v", fault))
		} else {
			r.problems.Addf(o.Path, o.Line, "%v", fault)
		}
	}
	if o.GetName() != "" {
		r.objects = append(r.objects, o)
	}
}

func (r *reader) complete(o *Object, source steps.Source) []error {
	if r.Edit != nil {
		if err := r.Edit(o, source); err != nil {
			return []error{err}
		}
	}
	if r.KeepsStringData {
		o.sections = sectionsOf(o.Unstructured)
	}
	faults := o.normalize(r.Namespace)
	if o.Unknown != nil && o.GetKind() != "" && o.GetName() != "" {
		return nil // It is checked once all of it is known.
	}
	return faults
}

// onAllCores calls work for each index. More at once would only take more memory.
func onAllCores(n int, work func(i int)) { kube.InWorkers(runtime.NumCPU(), n, work) }
