package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode"

	goyaml "go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/values"
)

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

type parser struct {
	namespace string
	scope     *values.Scope // nil if placeholders are only text
	mask      *kube.Masker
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

func (p *parser) source(source steps.Source) {
	if p.built = source.Built; (p.revision == 0 && strings.HasSuffix(strings.ToLower(source.Path), ".json")) || beginsWithJSON(source.Text) {
		p.jsonStream(source)
	} else if err := steps.CheckAliases(source.Text); err != nil {
		p.problems.Addf(source.Path, 0, "%v", err)
	} else {
		p.yamlStream(source)
	}
}

// beginsWithJSON recognises the output of jq in a .yaml file: one JSON value, and then another.
func beginsWithJSON(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var first, second json.RawMessage
	return decoder.Decode(&first) == nil && decoder.Decode(&second) == nil
}

// trailing finds text after a document's first node, which the YAML library would drop in silence.
// Only a node that is indented or in brackets can end before its document does.
func trailing(document []byte, firstLine []byte) error {
	if unicode.IsLetter(rune(firstLine[0])) {
		return nil
	}
	decoder := goyaml.NewDecoder(bytes.NewReader(document))
	var node goyaml.Node
	for {
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p *parser) jsonStream(source steps.Source) {
	line, counted := 1, int64(0)
	lineAt := func(offset int64) int {
		if offset < counted {
			line, counted = 1, 0
		}
		line, counted = line+bytes.Count(source.Text[counted:offset], []byte("\n")), offset
		return line
	}
	for decoder := json.NewDecoder(bytes.NewReader(source.Text)); ; {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			offset := int64(len(source.Text))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = min(offset, syntax.Offset)
			}
			p.problems.Addf(source.Path, lineAt(offset), "not valid JSON: %v", err)
			return
		}
		p.document(document, source.Path, lineAt(decoder.InputOffset()-int64(len(document))))
	}
}

func (p *parser) yamlStream(source steps.Source) {
	var document, firstLine []byte
	above, first, kinds := 0, 0, 0 // lines above the document, its first line with content, and its top-level kinds
	flush := func() {
		if first == 0 {
			return
		}
		data, err := yaml.YAMLToJSON(document)
		if err == nil {
			err = trailing(document, firstLine)
		}
		if source.Built {
			first = 0
		}
		if err != nil {
			p.problems.Add(steps.YAMLProblem(source.Path, above, err))
			return
		}
		p.document(data, source.Path, first)
	}
	number := 0
	for line := range bytes.Lines(source.Text) {
		number++
		content := bytes.TrimSpace(line)
		if isSeparator(line) {
			flush()
			document, above, first, kinds = document[:0], number-1, 0, 0
			line = append([]byte("   "), line[3:]...)
			content = bytes.TrimSpace(line)
		}
		if first == 0 && bytes.HasPrefix(line, []byte("%")) {
			line, content = []byte("\n"), nil // A directive such as %YAML.
		}
		if first == 0 && len(content) > 0 && content[0] != '#' {
			first, firstLine = number, line
		}
		// YAML would let the later keys win, and the earlier object vanish.
		if bytes.HasPrefix(line, []byte("kind:")) {
			if kinds++; kinds == 2 && p.revision == 0 {
				p.problems.Addf(source.Path, number, `a second "kind" in one document; is a "---" missing above it?`)
			}
		}
		document = append(document, line...)
	}
	flush()
}

func isSeparator(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) && (len(line) == 3 || strings.ContainsRune(" \t\r\n", rune(line[3])))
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
	for key, encoded := range kube.SecretData(u) {
		if plain, _ := base64.StdEncoding.DecodeString(encoded); values.Mentioned(plain) && kube.Text(u.Object, "stringData", key) == "" &&
			unstructured.SetNestedField(u.Object, string(plain), "stringData", key) == nil {
			unstructured.RemoveNestedField(u.Object, "data", key)
		}
	}
}
