package renderer

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/client-go/rest"
)

func TestMain(m *testing.M) {
	if os.Args[0] != ProcessName {
		os.Exit(m.Run())
	}
	if Serve(os.Stdin, os.Stdout) != nil {
		os.Exit(1)
	}
}

// requestFor has limits that are quick to reach, and time enough to reach them.
func requestFor(template string) Request {
	return Request{
		Name:      "shop",
		Namespace: "default",
		Values:    []byte("{}"),
		Files: []*common.File{
			{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
			{Name: "templates/all.yaml", Data: []byte(template)},
		},
		Limits: Limits{CPU: time.Minute, MemoryMiB: 96, OutputMiB: 1, Objects: 10, Lookups: 10},
	}
}

func newRenderer(t *testing.T) *Renderer {
	r := &Renderer{Warnings: t.Output()}
	t.Cleanup(r.Close)
	return r
}

func passes(t *testing.T, err error, limit string) {
	t.Helper()
	if exceeded, ok := errors.AsType[*LimitError](err); !ok || exceeded.Limit != limit {
		t.Errorf("got %.200v, want the limit of %s", err, limit)
	}
}

const (
	endless = `{{ range 1000000000 }}{{ range 1000000000 }}{{ end }}{{ end }}`
	object  = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"
)

func TestAChartThatExpandsIsStopped(t *testing.T) {
	const memory = "96 MiB of memory"
	r := newRenderer(t)
	for template, limit := range map[string]string{
		`{{ range until 1000000000 }}{{ end }}`:                           memory,
		`{{ repeat 4000000000 "x" }}`:                                     memory,
		`{{ repeat 100000000000000 "x" }}`:                                memory,
		`{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`:    memory,
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}`:         memory,
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`: "1000 nested includes",
		`# {{ repeat 1100000 "x" }}`:                                      "1 MiB of output",
		`{{ fail (repeat 1100000 "x") }}`:                                 "1 MiB for the message with which it fails",
		`{{ range 11 }}` + object + `{{ end }}`:                           "10 objects",
	} {
		request := requestFor(template)
		if limit != memory {
			request.Limits.MemoryMiB = DefaultLimits(1).MemoryMiB
		}
		_, err := r.Render(t.Context(), request, nil)
		passes(t, err, limit)
	}
	request := requestFor(endless)
	request.Limits.CPU = 200 * time.Millisecond
	_, err := r.Render(t.Context(), request, nil)
	passes(t, err, "200ms of processor time")
}

func TestGarbageDoesNotCountAndOneChildServesAll(t *testing.T) {
	r := newRenderer(t)
	var first *child
	for range 2 {
		made, err := r.Render(t.Context(), requestFor(`{{ range 200 }}{{ $_ := repeat 1000000 "x" }}{{ end }}{{ range 10 }}`+object+`{{ end }}`), nil)
		if err != nil || strings.Count(made.Manifest, "ConfigMap") != 10 {
			t.Fatalf("got %v, %v", made, err)
		}
		if first != nil && r.child != first {
			t.Error("it has started another child")
		}
		first = r.child
	}
}

func TestRenderingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := newRenderer(t).Render(ctx, requestFor(endless), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyDifferentLookupsCount(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body := `{"apiVersion": "v1", "kind": "Secret", "type": "found"}`
		if r.URL.Path == "/behind/api/v1" {
			body = `{"groupVersion": "v1", "resources": [{"name": "secrets", "kind": "Secret", "namespaced": true}]}`
		}
		if _, err := w.Write([]byte(body)); err != nil {
			t.Error(err)
		}
	}))
	defer api.Close()
	cluster := &rest.Config{Host: api.URL + "/behind"}
	r := newRenderer(t)
	made, err := r.Render(t.Context(), requestFor(`# {{ range 20 }}{{ (lookup "v1" "Secret" "a" "b").type }}{{ end }}`), cluster)
	if err != nil || strings.Count(made.Manifest, "found") != 20 {
		t.Fatalf("got %v, %v", made, err)
	}
	_, err = r.Render(t.Context(), requestFor(`{{ range 20 }}{{ $_ := lookup "v1" "Secret" "a" (print .) }}{{ end }}`), cluster)
	passes(t, err, "10 lookups")
}
