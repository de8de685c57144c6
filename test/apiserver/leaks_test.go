package apiserver_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/test/harness"
)

// This file puts an awkward secret in one step, and has a later step fail in a way that repeats it.

const (
	holderStep  = "upgrades/v1.1/apply/10-holder.yaml"
	failingStep = "upgrades/v1.1/apply/20-failing.yaml"
)

// leak is one generated upgrade.
type leak struct {
	*harness.Site
	random *rand.Rand
	secret string
	// written is how a step's YAML has the secret: as a placeholder, or as the text itself.
	written string
	// said is how a webhook or a container repeats it.
	said  string
	flags []string
}

func (l *leak) quoted(value any) string {
	text, err := json.Marshal(value)
	harness.Must(l.T, err)
	return string(text)
}

func (l *leak) spellings() string {
	inYAML, err := yaml.Marshal(map[string]string{"password": l.secret})
	harness.Must(l.T, err)
	lines := strings.Split(strings.TrimSpace(l.secret), "\n")
	all := []string{
		l.secret,
		lines[l.random.IntN(len(lines))],
		strconv.Quote(l.secret),
		strconv.Quote(l.quoted(l.secret)),
		string(inYAML),
		base64.StdEncoding.EncodeToString([]byte("user:"[l.random.IntN(3):] + l.secret + "@db")),
	}
	l.random.Shuffle(len(all), reflect.Swapper(all))
	// The padding puts the first where the record cuts a long message.
	return "it says " + strings.Repeat(".", l.random.IntN(200)) + " " + strings.Join(all, " or ")
}

func (l *leak) chart(step, name, template string) {
	l.Write(name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}")
	l.Write(name+"/templates/all.yaml", template)
	l.Write(step, action("Helm", fmt.Sprintf("release: %s, chart: ../../../%[1]s, values: {password: %s}", name, l.written)))
}

// fromFile has steps take the secret from a file of values.
func (l *leak) fromFile(name string) {
	l.Write(name, "password: "+l.written)
	l.written = `"${values.password}"`
}

func (l *leak) fromCaller() {
	l.fromFile("given.yaml")
	l.flags = []string{"--values", "given.yaml"}
}

// variant is one way to write a step.
type variant struct {
	name  string
	write func(*leak)
}

func secretHolders() []variant {
	const chartSecret = "apiVersion: v1\nkind: Secret\nmetadata: {name: held, annotations: {%s}}\ndata: {a: {{ %s | b64enc }} }"
	return []variant{
		{"a manifest", func(l *leak) { l.Write(holderStep, object("Secret", "held", "", "stringData: {a: "+l.written+"}")) }},
		{"a chart", func(l *leak) { l.chart(holderStep, "holder", fmt.Sprintf(chartSecret, "", ".Values.password")) }},
		{"a hook", func(l *leak) {
			l.chart(holderStep, "holder", fmt.Sprintf(chartSecret, "helm.sh/hook: pre-install", ".Values.password"))
		}},
		{"part of a chart's Secret", func(l *leak) {
			l.fromFile("upgrades/values.yaml")
			l.chart(holderStep, "holder", fmt.Sprintf(chartSecret, "", `printf "db://app:%s@db" .Values.password`))
		}},
		{"a patch", func(l *leak) {
			l.Write("upgrades/v1.1/apply/05-empty.yaml", object("Secret", "held", "", ""))
			l.Write(holderStep, action("Patch", "objects: [{kind: secret, name: held}], patch: {stringData: {a: "+l.written+"}}"))
		}},
		{"the caller", func(l *leak) {
			l.fromCaller()
			l.Write(holderStep, object("ConfigMap", "held", "", "data: {a: "+l.written+"}"))
		}},
		{"the caller, for a script", func(l *leak) {
			l.fromCaller()
			l.Write("upgrades/v1.1/apply/05-reads.sh", "test -s $STEP_VALUES_FILE")
			l.Write(holderStep, object("ConfigMap", "held", "", ""))
		}},
	}
}

// failure is a way to fail, with words that show that it came to that.
type failure struct {
	variant
	says string
}

func failures() []failure {
	const (
		job = "{apiVersion: batch/v1, kind: Job, metadata: {name: crashes, annotations: {%s}}, spec: {manualSelector: true, selector: {matchLabels: {app: crashed}}, " +
			"template: {metadata: {labels: {app: crashed}}, spec: {restartPolicy: Never, containers: [{name: c, image: a}]} } } }"
		templated = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n%s"
	)
	step := func(text string) func(*leak) {
		return func(l *leak) { l.Write(failingStep, strings.ReplaceAll(text, "SECRET", l.written)) }
	}
	chart := func(template string) func(*leak) { return func(l *leak) { l.chart(failingStep, "failing", template) } }
	patch := func(name, fields string) string {
		return action("Patch", "objects: [{kind: cm, name: "+name+"}], patch: {"+fields+"}")
	}
	const badLabel = "metadata: {name: probe, finalizers: [SECRET, 'not valid']}"
	return []failure{
		{variant{"an invalid manifest", step("{apiVersion: v1, kind: ConfigMap, " + badLabel + "}")}, "Invalid value"},
		{variant{"a denied manifest", step(object("ConfigMap", "denied", "", "data: {a: SECRET}"))}, "it says"},
		{variant{"a warning", step(object("ConfigMap", "warned", "", "data: {a: SECRET, not valid: a}"))}, "it says"},
		{variant{"a Job", step(fmt.Sprintf(job, ""))}, "it says"},
		{variant{"an invalid patch", step(patch("probe", badLabel))}, "Invalid value"},
		{variant{"a patch of the wrong type", step(patch("probe", "data: {a: SECRET, b: [SECRET]}"))}, "cannot unmarshal"},
		{variant{"a denied patch", step(patch("denied", "data: {a: SECRET}"))}, "it says"},
		{variant{"a wait", step(patch("probe", "data: {a: SECRET}") + action("Wait", `objects: [{kind: cm, name: probe}], failIf: "object.data.a != ''"`))}, "data.a is"},
		{variant{"an expression", step(patch("probe", "data: {a: SECRET}") + action("Wait", `objects: [{kind: cm, name: probe}], until: "timestamp(object.data.a) > timestamp(0)"`))}, "cannot be evaluated"},
		{variant{"an awaited pod", step(awaitCrashed)}, "it says"},
		{variant{"a chart that gives up", chart(`{{ fail (printf "it says %s %s" (toYaml .Values) (toJson .Values.password | b64enc)) }}`)}, "it says"},
		{variant{"a chart without quotes", chart("a: {{ .Values.password }}\n]")}, "cannot be rendered"},
		{variant{"an invalid chart", chart(fmt.Sprintf(templated, "bad", "  finalizers: [{{ toJson .Values.password }}, not valid]"))}, "Invalid value"},
		{variant{"a denied chart", chart(fmt.Sprintf(templated, "denied-too", `data: {a: {{ toYaml .Values | toJson }}, b: {{ printf "a:%s" .Values.password | b64enc }} }`))}, "it says"},
		{variant{"a chart's hook", chart(fmt.Sprintf(job, "helm.sh/hook: pre-install"))}, "it says"},
		{variant{"a script's bad outputs", func(l *leak) {
			l.Write("said", "!"+l.secret)
			l.Write("upgrades/v1.1/apply/20-failing.sh", `cat said >"$STEP_OUTPUT_FILE"`)
		}}, "output line 1"},
	}
}

// answer stands in for a webhook, a kubelet and the Job controller.
func (l *leak) answer(forward http.Handler, w http.ResponseWriter, r *http.Request) bool {
	name := filepath.Base(r.URL.Path)
	switch {
	case r.Method != http.MethodPatch:
		return answerForKubelet(w, r, l.said)
	case strings.HasPrefix(name, "denied"):
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: http.StatusBadRequest, Message: l.said,
		})
		return true
	case name == "warned":
		w.Header().Set("Warning", "299 - "+strconv.Quote("it says "+strconv.QuoteToASCII(l.secret)))
	case name == "crashes" && !r.URL.Query().Has("dryRun"):
		forward.ServeHTTP(w, r)
		_, err := server.Client.BatchV1().Jobs(l.Namespace).Patch(l.T.Context(), name, types.MergePatchType, []byte(jobStatus("Failed")), metav1.PatchOptions{}, "status")
		if err != nil {
			l.T.Errorf("the Job cannot be failed: %v", err)
		}
		return true
	}
	return false
}

func newLeak(t *testing.T, seed int) *leak {
	l := &leak{Site: valued(t, ""), random: rand.New(rand.NewPCG(uint64(seed), 0))}
	l.Binary = harness.PlainBinary()
	l.secret = harness.AwkwardSecret(l.random.IntN)
	l.written = strconv.QuoteToASCII(l.secret) // YAML has all of Go's escapes.
	l.said = l.spellings()
	l.Write("upgrades/step.yaml", l.Read("upgrades/step.yaml")+"keepLog: 40\n")
	l.Write("upgrades/v1.1/apply/01-probes.yaml", object("ConfigMap", "probe", "", ""))
	_, err := server.Client.CoreV1().ConfigMaps(l.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "denied"}}, metav1.CreateOptions{})
	harness.Must(t, err)
	crashPod(l.Site)
	forward := server.Forwarder(t)
	server.Intercept(l.Site, func(w http.ResponseWriter, r *http.Request) bool { return l.answer(forward, w, r) })
	return l
}

func (l *leak) check(where, text string) {
	l.T.Helper()
	if harness.ShowsSecret(text) {
		l.T.Errorf("%s shows %q:\n%s", where, l.secret, text)
	}
}

func (l *leak) run(args ...string) harness.Result {
	l.T.Helper()
	inCI := l.With("GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+l.Path("summary"), "GITHUB_OUTPUT="+l.Path("outputs"))
	result := inCI.Start(append(args, l.flags...)...).Wait()
	l.check("step "+strings.Join(args, " "), result.Stdout+result.Stderr)
	return result
}

// checkStored looks at all that outlasts the runs.
func (l *leak) checkStored() {
	l.T.Helper()
	core := server.Client.CoreV1()
	records, err := core.ConfigMaps(l.Namespace).List(l.T.Context(), metav1.ListOptions{})
	harness.Must(l.T, err)
	for _, record := range records.Items {
		if strings.HasPrefix(record.Name, "step-") {
			l.check(record.Name, l.quoted(record))
		}
	}
	events, err := core.Events(l.Namespace).List(l.T.Context(), metav1.ListOptions{})
	harness.Must(l.T, err)
	l.check("an Event", l.quoted(events))
	l.check("the summary", l.Read("summary")+l.Read("outputs"))
	l.run("status", "--log")

	for _, name := range []string{"crashes", "crashed"} {
		warnAbout(l.Site, "Job", name, "Said", l.said)
	}
	l.run("report", "with.tgz", "--log").Says("wrote")
	l.Elsewhere().Step(0, "report", l.Path("without.tgz"))
	l.check("a report", unpacked(l.Site, "with.tgz")+unpacked(l.Site, "without.tgz"))
}

// generateLeaks pairs holders with failures in turn. Their counts have no common factor, so every pair comes up in time.
func generateLeaks(t *testing.T, firstSeed, runs int) {
	for seed := firstSeed; seed < firstSeed+runs; seed++ {
		holder := secretHolders()[seed%len(secretHolders())]
		failure := failures()[seed%len(failures())]
		t.Run(fmt.Sprintf("%d %s, %s", seed, holder.name, failure.name), func(t *testing.T) {
			l := newLeak(t, seed)
			holder.write(l)
			format := []string{"text", "json"}[l.random.IntN(2)]
			// Most failures come in a resume, when the holder is done.
			resumes := l.random.IntN(4) > 0
			if resumes {
				l.run("upgrade", "--to", "v1.1", "--stop-after", "apply/10-holder.yaml").Says("apply/10-holder.yaml")
			}
			failure.write(l)
			l.run("render", "-o", format)
			l.run("plan", "--to", "v1.1", "--diff", "-o", format)
			l.run("upgrade", "--to", "v1.1", "-o", format, "--log-format", format).Says(failure.says)
			l.checkStored()
		})
	}
}

func TestGeneratedLeaks(t *testing.T) {
	t.Parallel()
	generateLeaks(t, 0, 2*len(failures()))
}
