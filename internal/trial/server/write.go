package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// Write is a request that changes an object.
type Write struct {
	Verb        string `json:"verb"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	// Name ends with * if the server generates the rest. It is empty when a whole collection is deleted.
	Name string `json:"name,omitempty"`
}

func (w Write) String() string {
	return w.Verb + " " + strings.Trim(w.Resource+"/"+w.Subresource, "/") + " " + strings.Trim(w.Namespace+"/"+cmp.Or(w.Name, "*"), "/")
}

// writeOf describes a request, or returns nil for one that changes no object: a read, a dry run, a review, an Event, or a stream into a pod.
func writeOf(r *http.Request) (*Write, error) {
	w := &Write{Verb: map[string]string{
		http.MethodPost:   "create",
		http.MethodPut:    "replace",
		http.MethodPatch:  "patch",
		http.MethodDelete: "delete",
	}[r.Method]}
	var group string
	path := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case len(path) > 2 && path[0] == "api":
		w.locate(path[2:])
	case len(path) > 3 && path[0] == "apis":
		group = path[1]
		w.locate(path[3:])
	}
	if w.Verb == "" || w.Resource == "" || r.URL.Query().Has("dryRun") ||
		slices.Contains([]string{"authentication.k8s.io", "authorization.k8s.io", "events.k8s.io"}, group) ||
		(group == "" && w.Resource == "events") ||
		slices.Contains([]string{"token", "exec", "attach", "portforward", "proxy"}, w.Subresource) {
		return nil, nil
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType)) {
		w.Verb = "apply"
	}

	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		return w, err
	}
	sent := decodeBody(body)
	if r.Method == http.MethodDelete && len(sent.DryRun) > 0 {
		return nil, err
	} else if r.Method == http.MethodPost {
		w.Name = cmp.Or(w.Name, sent.Metadata.Name, sent.Metadata.GenerateName+"*")
	}
	return w, err
}

// locate reads a path such as namespaces/shop/deployments/web/scale.
func (w *Write) locate(path []string) {
	if len(path) > 2 && path[0] == "namespaces" && path[2] != "status" && path[2] != "finalize" {
		w.Namespace = path[1]
		path = path[2:]
	}
	path = append(path, "", "")
	w.Resource = path[0]
	w.Name = path[1]
	w.Subresource = path[2]
}

// sentBody is what matters of a new object, or of the options of a deletion.
type sentBody struct {
	DryRun   []string
	Metadata struct{ Name, GenerateName string }
}

// decodeBody reads JSON or protobuf.
func decodeBody(body []byte) (sent sentBody) {
	if json.Unmarshal(body, &sent) == nil {
		return sent
	}
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if options, is := object.(*metav1.DeleteOptions); is {
		sent.DryRun = options.DryRun
	} else if named, err := meta.Accessor(object); err == nil {
		sent.Metadata.Name = named.GetName()
		sent.Metadata.GenerateName = named.GetGenerateName()
	}
	return sent
}
