package compare_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/trial/compare"
)

// state reads ConfigMaps, one a line, as NAME: DATA.
func state(t *testing.T, text string) *compare.State {
	var objects []*unstructured.Unstructured
	for line := range strings.Lines(text) {
		name, data, _ := strings.Cut(line, ":")
		u := new(unstructured.Unstructured)
		if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, strings.TrimSpace(data)), u); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, u)
	}
	s := compare.NewState(nil, mask.New())
	s.AddObjects(objects)
	return s
}

func TestDifferences(t *testing.T) {
	now := time.Date(2030, 5, 17, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct{ first, second, trial, want string }{
		"a date that both clean runs share": {"a: k: x-20300517", "a: k: x-20300517", "a: k: x-20300518", ""},
		"a date that is no reading of the clock": {
			"a: k: x-20200517",
			"a: k: x-20200517",
			"a: k: x-20200518",
			`ConfigMap a data.k is "x-20200518", and should be "x-20200517"`,
		},
		"a name with a time": {"b-2030-05-17-1200:", "b-2030-05-17-1200:", "b-2030-05-17-1201:", ""},
		"a second name with a time": {
			"b-2030-05-17-1200:",
			"b-2030-05-17-1200:",
			"b-2030-05-17-1201:\nb-2030-05-17-1202:",
			"ConfigMap b-2030-05-17-1202 is there, and should not be",
		},
		"another name where none varies": {
			"ver-2:",
			"ver-2:",
			"ver-3:",
			"ConfigMap ver-3 is there, and should not be; ConfigMap ver-2 is missing",
		},
		"generated names in another order": {"a-q7x: k: A\nb-z9f: k: B", "b-m2c: k: B\na-k4d: k: A", "b-aaa: k: B\na-bbb: k: A", ""},
		"a reference to a generated name":  {"a-q7x:\nr: to: a-q7x", "a-k4d:\nr: to: a-k4d", "a-bbb:\nr: to: a-bbb", ""},
		"a reference to an earlier such name": {
			"a-q7x:\nr: to: a-q7x",
			"a-k4d:\nr: to: a-k4d",
			"a-bbb:\nr: to: a-old",
			`ConfigMap r data.to is "a-old", and should be "a-q7x"`,
		},
		"a random word": {"a: k: id q7x n=1", "a: k: id k4d n=1", "a: k: id bbb n=1", ""},
		"a change beside a random word": {
			"a: k: id q7x n=1",
			"a: k: id k4d n=1",
			"a: k: id bbb n=2",
			`ConfigMap a data.k is "id bbb n=2", and should be "id q7x n=1"`,
		},
		"a random word that is empty": {"a: k: q7xq7x", "a: k: k4dk4d", "a: k: ''", `ConfigMap a data.k is "", and should be "q7xq7x"`},
		"a random entry that is added twice": {
			"a: k: a;q7xq",
			"a: k: a;k4dk",
			"a: k: a;bbbb;cccc",
			`ConfigMap a data.k is "a;bbbb;cccc", and should be "a;q7xq"`,
		},
		"a dump of an object": {`a: k: "generation: 3"`, `a: k: "generation: 3"`, `a: k: "generation: 5"`, ""},
		"two samples within other text": {
			"a: k: p=qwertyui\nb: k: u/qwertyui@h",
			"a: k: p=asdfghjk\nb: k: u/asdfghjk@h",
			"a: k: p=zxcvbnml\nb: k: u/poiuytre@h",
			"ConfigMap b data.k should have the same random value as ConfigMap a data.k, and has another",
		},
		"two samples, of which one is encoded": {
			"a: k: qwertyui\nb: k: cXdlcnR5dWk=",
			"a: k: asdfghjk\nb: k: YXNkZmdoams=",
			"a: k: zxcvbnml\nb: k: cXdlcnR5dWk=",
			"ConfigMap b data.k should have the same random value as ConfigMap a data.k, and has another",
		},
		"a random key": {"a: q7x: v", "a: k4d: v", "a: bbb: v", ""},
		"a second random key": {
			"a: q7x: v",
			"a: k4d: v",
			"a: bbb: v, ccc: v",
			`ConfigMap a data.bbb is "v", and should not be there; ConfigMap a data.ccc is "v", and should not be there`,
		},
		"no random key": {"a: q7x: v", "a: k4d: v", "a:", `ConfigMap a data.q7x is missing, and should be "v"`},
		"one key in place of another": {
			"a: p: v",
			"a: p: v",
			"a: q: v",
			`ConfigMap a data.p is missing, and should be "v"; ConfigMap a data.q is "v", and should not be there`,
		},
		"two readings of a clock": {
			"a: k: t120001\nb: k: t120001",
			"a: k: t120007\nb: k: t120007",
			"a: k: t120011\nb: k: t120012",
			"",
		},
		"two samples of a token": {
			"a: k: qwertyui\nb: k: qwertyui",
			"a: k: asdfghjk\nb: k: asdfghjk",
			"a: k: zxcvbnml\nb: k: poiuytre",
			"ConfigMap b data.k should have the same random value as ConfigMap a data.k, and has another",
		},
	} {
		t.Run(name, func(t *testing.T) {
			baseline := compare.NewBaseline(state(t, c.first), now)
			baseline.Learn(state(t, c.second))
			var got []string
			for _, d := range baseline.Differences(state(t, c.trial)) {
				got = append(got, d.String())
			}
			if strings.Join(got, "; ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
