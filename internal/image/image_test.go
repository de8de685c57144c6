package image_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/test/harness"
)

const sum = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func found(rules image.Rules, object map[string]any) string {
	var refs []string
	for _, use := range rules.Find(object) {
		refs = append(refs, string(use.Ref))
	}
	slices.Sort(refs)
	return strings.Join(refs, " ")
}

func parse(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	harness.Must(t, yaml.Unmarshal([]byte(text), &object))
	return object
}

func TestFullReferencesAreFoundInAnyText(t *testing.T) {
	for text, want := range map[string]string{
		"quay.io/a/b:v1":                             "quay.io/a/b:v1",
		"--image=registry.k8s.io/pause:3.9":          "registry.k8s.io/pause:3.9",
		"3.7=quay.io/a/b:0.4-k-3.7\n3.8=ghcr.io/c:2": "ghcr.io/c:2 quay.io/a/b:0.4-k-3.7",
		`{"a":"quay.io/a:1\nquay.io/b:2"}`:           "quay.io/a:1 quay.io/b:2",
		"${IMAGE:-localhost:5000/a:latest}":          "localhost:5000/a:latest",
		"{image: 10.0.0.1:5000/a/b@" + sum + "}":     "10.0.0.1:5000/a/b@" + sum,
		"registry:5000/a:1,quay.io/b:1@" + sum:       "quay.io/b:1@" + sum + " registry:5000/a:1",
		"It pulls docker.io/redis:7.":                "docker.io/library/redis:7",
		"containers:\n- name: a\n  image: busybox":   "docker.io/library/busybox:latest",

		"https://example.com/a:b":                          "",
		"oci://ghcr.io/charts/a:1.0":                       "",
		"git@github.com/a/b:main":                          "",
		"postgres://u:p@db.example.com:5432/a:b":           "",
		"node-role.kubernetes.io/control-plane:NoSchedule": "",
		"example.com/gpu:NoExecute":                        "",
		"topology.kubernetes.io/zone:eu-1":                 "",
		"quay.io/a/b":                                      "",
		"redis:6379":                                       "",
		"/etc/conf.d/a.conf:ro":                            "",
		"quay.io/a/b:v1-${ARCH}":                           "",
		"quay.io/a/b:v{{ .Tag }}":                          "",
		"${PREFIX}quay.io/a/b:v1":                          "",
		"  # image: quay.io/a/b:v1":                        "",
		"example.com/a:8080/metrics":                       "",
	} {
		harness.Equal(t, text, found(image.Rules{}, map[string]any{"data": text}), want)
	}
}

func TestObjectsAreSearchedByTheirKind(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {any: {initContainers: [{image: busybox}], volumes: [{image: {reference: 'a/b:1'}}]}}":  "docker.io/a/b:1 docker.io/library/busybox:latest",
		"{apiVersion: v1, kind: Secret, stringData: {a: 'quay.io/a:1'}}":                               "",
		"{kind: CustomResourceDefinition, spec: {description: 'quay.io/a:1', default: 'quay.io/b:1'}}": "quay.io/b:1",
		"{kind: CustomResourceDefinition, properties: {default: {description: 'quay.io/a:1'}}}":        "",
	} {
		harness.Equal(t, text, found(image.Rules{}, parse(t, text)), want)
	}
}

func TestAPatternMatchesWholeNames(t *testing.T) {
	for pattern, want := range map[string]string{
		"busybox":        "quay.io/a/b:1 quay.io/a/bc:2",
		"quay.io/a/b":    "docker.io/library/busybox:1 quay.io/a/bc:2",
		"quay.io/a/bc:1": "docker.io/library/busybox:1 quay.io/a/b:1 quay.io/a/bc:2",
		"quay.io/*":      "docker.io/library/busybox:1",
	} {
		ignored, err := image.ParsePattern(pattern)
		harness.Must(t, err)
		harness.Equal(t, pattern, found(image.Rules{Ignore: []image.Pattern{ignored}}, parse(t, "a: docker.io/busybox:1 quay.io/a/b:1 quay.io/a/bc:2")), want)
	}
}

func TestARelocationPinsOnlyPodTemplatesAndMovesOnce(t *testing.T) {
	r := &image.Relocation{Registry: "site.example/shop", Pins: image.Pins{"host.example:5000/a:1": sum}}
	object := parse(t, "{containers: [{image: 'host.example:5000/a:1', args: ['-i host.example:5000/a:1']}, {image: 'site.example/shop/host.example-5000/a:1'}]}")
	const moved = "site.example/shop/host.example-5000/a:1"
	harness.Equal(t, "the first time", r.Apply(object, image.Rules{}), true)
	harness.Equal(t, "the object", fmt.Sprint(object), fmt.Sprintf("map[containers:[map[args:[-i %s] image:%[1]s@%s] map[image:%[1]s@%[2]s]]]", moved, sum))
	harness.Equal(t, "the second time", r.Apply(object, image.Rules{}), false)
}

func TestExtraImagesMoveInSecretsToo(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	object := parse(t, "{apiVersion: v1, kind: Secret, data: {a: "+encode("busybox:1 quay.io/b:1")+"}}")
	(&image.Relocation{Registry: "site.example"}).Apply(object, image.Rules{Extra: []image.Ref{"docker.io/library/busybox:1"}})
	harness.Equal(t, "the data", fmt.Sprint(object["data"]), "map[a:"+encode("site.example/docker.io/library/busybox:1 quay.io/b:1")+"]")
}

func TestARegistryIsReadAsPeoplePasteIt(t *testing.T) {
	for text, want := range map[string]image.Registry{
		"https://Registry.Example.com/shop/": "registry.example.com/shop",
		"localhost:5000":                     "localhost:5000",
		"none":                               image.NoRegistry,
		"shop":                               "",
		"u:p@registry.example.com":           "",
		"registry.example.com/shop:v1":       "",
	} {
		got, err := image.ParseRegistry(text)
		harness.Equal(t, text, fmt.Sprint(got, err == nil), fmt.Sprint(want, want != ""))
	}
}
