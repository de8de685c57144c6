package mask_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/test/harness"
)

func given(path, text string) steps.UsedValue {
	return steps.UsedValue{Leaf: values.Leaf{Path: path, Text: text, Given: true}, Placeholder: "${values." + path + "}"}
}

// inStep is a masker at work on a step that uses these values.
func inStep(used ...steps.UsedValue) *mask.Masker {
	m := mask.New()
	m.LearnValues(map[string][]steps.UsedValue{"own": used})
	m.Enter("own")
	return m
}

func parsed(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := new(unstructured.Unstructured)
	harness.Must(t, yaml.Unmarshal([]byte(text), u))
	return u
}

func TestOnlyAStepsOwnValuesAreNamed(t *testing.T) {
	m := inStep(given("host", "db.example.com"))
	m.LearnValues(map[string][]steps.UsedValue{"other": {given("token", "Zq7-41"), given("tag", "1.4.0")}})
	m.LearnName("1.4.0")
	const text = "chart 1.4.0: db.example.com refuses Zq7-41"
	harness.Equal(t, "in its step", m.Message(text), "chart 1.4.0: ${values.host} refuses ***")
	leave := m.Enter("")
	harness.Equal(t, "in none", m.Message(text), "chart 1.4.0: *** refuses ***")
	leave()
	harness.Equal(t, "back in its step", m.Message("db.example.com"), "${values.host}")
}

func TestAPublicValueIsShownUnlessItReachesASecret(t *testing.T) {
	registry := given("registry", "registry.example.com")
	registry.Public = true
	m := inStep(registry)
	const text = "pulling image registry.example.com/web"
	harness.Equal(t, "at first", m.Message(text), text)
	m.Learn(secret(`{"auths": {"registry.example.com": {}}}`))
	harness.Equal(t, "once it is in a Secret", m.Message(text), "pulling image ***/web")
}

func TestAChartsValueIsPublicWhereItNamesAnImage(t *testing.T) {
	used := []steps.UsedValue{given("mirror", "mirror.example.com"), given("db.password", "postgres"), given("dsn", "db://a:b@c")}
	for i := range used {
		used[i].InChart = true
	}
	m := inStep(used...)
	m.Learn(parsed(t, "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: 'mirror.example.com/postgres:16'}]}}"))
	harness.Equal(t, "the message",
		m.Message("mirror.example.com/postgres:16: no host mirror.example.com, password postgres, db://a:b@c"),
		"mirror.example.com/postgres:16: no host mirror.example.com, password ${values.db.password}, ${values.dsn}")
}

func TestAnObjectShowsOnlyTheTreesValues(t *testing.T) {
	fromTree := given("host", "shop.example.com")
	fromTree.Given = false
	m := inStep(fromTree, given("pin", "73915"), given("key", "line-one\nline-two\n"), given("word", "name"))
	u := parsed(t, `{apiVersion: v1, kind: Thing, spec: {url: shop.example.com, pin: 73915, port: 739150, key: "line-one\nline-two\n", name: name}}`)
	text, err := yaml.Marshal(m.Object(u).Object["spec"])
	harness.Must(t, err)
	harness.Equal(t, "its spec", string(text), "key: ${values.key}\nname: ${values.word}\npin: ${values.pin}\nport: 739150\nurl: shop.example.com\n")
}

func TestADiffHidesWhatAValueReplaces(t *testing.T) {
	pod := func(password, level string) map[string]any {
		return parsed(t, strings.NewReplacer("PASSWORD", password, "LEVEL", level).Replace(
			`{apiVersion: v1, kind: Thing, env: [{name: DSN, value: "db://app:PASSWORD@db"}, {name: LOG, value: LEVEL}], file: "a: b\npass: PASSWORD\n"}`)).Object
	}
	m := inStep(given("password", "New-hunter2"))
	diff := m.Diff(pod("Old-hunter1", "info"), pod("New-hunter2", "debug"))
	harness.Contains(t, diff, "-  value: '*** (before)'\n+  value: db://app:${values.password}@db\n", "-  value: info\n", "   a: b\n-  *** (before)\n")
	harness.Equal(t, "a password is shown", strings.Contains(diff, "hunter"), false)
	harness.Equal(t, "the diff of no change", m.Diff(pod("New-hunter2", "info"), pod("New-hunter2", "info")), "")
}
