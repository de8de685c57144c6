package apiserver_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/step-upgrade/step/test/harness"
)

// This file writes the trees of TestGeneratedTruth.

// truthRelease is what one release has. Its files follow from that.
type truthRelease struct {
	name string
	// undo is the id of the step that starts the service again, or "" if nothing stops it.
	undo                                      string
	key, job, ttl, actions, render, smoke     bool
	hook, test, versioned, patches, recreates bool
	replicas                                  int
	// edits counts the changes to each file since the release was first written.
	edits map[string]int
	// migrations has the name of each script's effect, by its id.
	migrations map[string]string
}

func (r *truthRelease) restarts() bool { return r.patches || r.ttl }

// truthTree is a product's releases, and what all of them share.
type truthTree struct {
	*harness.Site
	random   *rand.Rand
	releases []*truthRelease

	chart, webInChart, autoscaled, given, prunes bool
}

const (
	stopStep   = "migrate/10-stop.yaml"
	configStep = "apply/10-config.yaml"
	webStep    = "apply/20-web.yaml"
	chartStep  = "apply/30-chart.yaml"
	keyStep    = "migrate/05-key.sh"
	renderStep = "apply/50-render.sh"
)

func (g *truthTree) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func pickOne[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newTruthTree(s *harness.Site, random *rand.Rand) *truthTree {
	g := &truthTree{Site: s, random: random}
	g.chart = g.oneIn(2)
	g.webInChart = g.chart && g.oneIn(2)
	g.autoscaled = g.oneIn(4)
	g.given = g.oneIn(2)
	g.prunes = !g.oneIn(4)
	s.Write("upgrades/step.yaml", fmt.Sprintf("manifestNamespace: ${STEP_NAMESPACE}\nprune: %t\nvalues: [values.yaml, 'clusters/${STEP_CLUSTER}.yaml']\n", g.prunes))
	s.Write("upgrades/values.yaml", "password: the-default-one\n")
	s.Write("upgrades/clusters/test.yaml", "database: ours\n")
	s.Write("upgrades/clusters/other.yaml", "database: theirs\n")
	s.Write("given.yaml", "password: the-given-one\n")
	for minor := range 6 {
		g.addRelease(minor)
	}
	return g
}

func (g *truthTree) addRelease(minor int) {
	r := &truthRelease{
		name:       fmt.Sprint("v1.", minor),
		render:     g.oneIn(2),
		smoke:      g.oneIn(2),
		hook:       g.oneIn(3),
		test:       g.oneIn(3),
		versioned:  !g.webInChart && g.oneIn(3),
		patches:    g.oneIn(2),
		recreates:  g.oneIn(4),
		replicas:   1 + g.random.IntN(5),
		edits:      map[string]int{},
		migrations: map[string]string{},
	}
	if minor > 0 {
		r.undo = pickOne(g.random, "", "migrate/90-start.yaml", "apply/80-start.yaml", "apply/80-start.yaml")
		r.key = g.oneIn(2)
		r.job = g.oneIn(2)
		r.ttl = g.oneIn(2)
		r.actions = g.oneIn(3)
		r.migrations["migrate/20-data.sh"] = "data of " + r.name
	}
	g.releases = append(g.releases, r)
	g.write(r)
}

// observed begins a script. It notes how many replicas the service has, and fails if the test has asked for that.
// In a rollback, the earlier release's apply/ is not inside its own pair.
const observed = `[ "$STEP_ROLLBACK$STEP_STAGE" = trueapply ] || echo "$STEP_RELEASE $STEP_ID $(cat "$STATE/replicas") $STEP_FROM_VERSION" >>"$STATE/seen"
test ! -e "$STATE/fail-${STEP_ID##*/}"
`

func truthJob(name, annotations, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {truth: job}, annotations: {%s}}, "+
		"spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}\n", name, annotations, spec)
}

func (g *truthTree) write(r *truthRelease) {
	put := func(when bool, name, text string) {
		if when {
			g.Write("upgrades/"+r.name+"/"+name, text)
		}
	}
	put(r.key, keyStep, "# step: rollback keep\n"+`echo "key=$(cat "$STATE/../key-$STEP_RELEASE" 2>/dev/null)." >>"$STEP_OUTPUT_FILE"`+"\n")
	put(r.undo != "", stopStep, scale("0"))
	put(r.undo != "", r.undo, "# step: undoes "+stopStep+"\n"+scale("previous"))
	for id, effect := range r.migrations {
		answer := "_" + path.Base(id)
		put(true, "migrate/"+answer, takesBack(effect))
		if isKept(effect) {
			answer = "keep"
		}
		put(true, id, "# step: rollback "+answer+"\n"+observed+`echo "`+effect+`" >>"$STATE/effects"`+"\n")
	}
	job := "convert-" + strings.ReplaceAll(r.name, ".", "-")
	put(r.job, "migrate/30-job.yaml", "# step: rollback _30-job.sh\n"+truthJob(job, "", when(r.ttl, "ttlSecondsAfterFinished: 0,")))
	put(r.job, "migrate/_30-job.sh", takesBack(job))
	put(r.actions, "migrate/_40-actions.yaml", action("Patch", "objects: [{kind: cm, name: config}], patch: {data: {migrated: "+g.migratedBefore(r)+"}}"))
	put(r.actions, "migrate/40-actions.yaml", "# step: rollback _40-actions.yaml\n"+action("Patch", "objects: [{kind: cm, name: config}], patch: {data: {migrated: "+r.name+"}}")+
		action("Wait", "objects: [{kind: cm, name: config}]"))

	put(true, configStep, g.config(r))
	put(r.smoke, "apply/15-smoke.sh", "# step: verify\n"+`test ! -e "$STATE/fail-15-smoke.sh"`+"\n")
	put(!g.webInChart, webStep, "# step: no-wait\n"+g.web(r))
	put(g.chart, chartStep, "# step: no-wait\n"+action("Helm", fmt.Sprintf(`release: app, chart: ../chart, test: %t, values: {to: "${upgrade.to}"}`, r.test)))
	put(g.chart, "chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}\n")
	put(g.chart, "chart/templates/all.yaml", object("ConfigMap", "charted", "", fmt.Sprintf("data: {v: '{{ .Values.to }}', edit: '%d'}", r.edits[chartStep]))+
		when(g.webInChart, g.web(r))+
		when(r.hook, truthJob("hook", `helm.sh/hook: "pre-install,pre-upgrade"`, ""))+
		when(r.test, truthJob("test", "helm.sh/hook: test", "")))
	put(r.patches, "apply/40-tune.yaml", action("Patch", "objects: [{kind: cm, name: config}], patch: {data: {mode: tuned}}")+
		action("Delete", "objects: [{kind: cm, name: demo}]"))
	put(r.restarts(), "apply/45-restart.yaml", "# step: no-wait\n"+action("Restart", "objects: [{kind: deploy, all: true}]"))
	// Without pruning, a cluster would keep what a step has applied before it was turned off.
	put(g.prunes, "release.yaml", "values: [values.yaml]\n")
	put(g.prunes, "values.yaml", when(r.smoke == (r.edits[webStep]%2 == 0), "extra: {size: large}\n"))
	put(g.prunes, "apply/12-extra.yaml", "# step: if has(values.extra)\n"+object("ConfigMap", "extra", "", `data: {size: "${values.extra.size}"}`))
	put(r.render, renderStep, `cp "$STEP_RELEASE_DIR/settings.txt" "$STATE/rendered-$STEP_RELEASE"`+"\n")
	put(r.render, "settings.txt", fmt.Sprintln("edit", r.edits[renderStep]))
	put(true, "apply/60-look.sh", observed)
	put(true, "apply/95-last.sh", observed)
}

// isKept has about half of the migrations stay in a rollback.
func isKept(effect string) bool { return crc32.ChecksumIEEE([]byte(effect))%2 == 0 }

// takesBack is the down step of a migration.
func takesBack(effect string) string {
	return observed + `touch "$STATE/effects"; grep -vxF "` + effect + `" "$STATE/effects" >"$STATE/rest"; mv "$STATE/rest" "$STATE/effects"` + "\n"
}

// migratedBefore is what the actions of the earlier releases have left in the key "migrated".
func (g *truthTree) migratedBefore(r *truthRelease) string {
	for _, earlier := range slices.Backward(g.releases[:slices.Index(g.releases, r)]) {
		if earlier.actions {
			return earlier.name
		}
	}
	return "null"
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func (g *truthTree) config(r *truthRelease) string {
	data := fmt.Sprintf(`data: {v: "${upgrade.to}", edit: "%d", mode: plain, database: "${values.database}", %s}`, r.edits[configStep], when(r.key, `key: "${outputs.key}"`))
	return object("ConfigMap", "config", "", data) +
		object("ConfigMap", "demo", "", "") +
		object("ConfigMap", "only-in-"+r.name, "", "") +
		object("Secret", "db", "", `stringData: {password: "${values.password}"}`) +
		when(r.versioned, object("ConfigMap", "settings", "versioned: true", fmt.Sprintf("data: {for: %s, edit: '%d'}", r.name, r.edits[configStep])))
}

// web has a new selector in a release that recreates it, and keeps that in the later ones.
func (g *truthTree) web(r *truthRelease) string {
	selector := "web"
	for _, earlier := range g.releases[:slices.Index(g.releases, r)+1] {
		selector += when(earlier.recreates, "-new")
	}
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {step.upgrade/recreate: "true"}}
spec:
  %s
  selector: {matchLabels: {app: %s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: web, image: "web:%s-%d", %s}]}
`, when(!g.autoscaled, fmt.Sprint("replicas: ", r.replicas)), selector, r.name, r.edits[webStep], when(r.versioned, "envFrom: [{configMapRef: {name: settings}}]"))
}

// effectsUpTo lists what the migrations of the releases up to one have to have done, each once.
func (g *truthTree) effectsUpTo(last int) (effects []string) {
	for _, r := range g.releases[:last+1] {
		effects = slices.AppendSeq(effects, maps.Values(r.migrations))
		if r.job {
			effects = append(effects, "convert-"+strings.ReplaceAll(r.name, ".", "-"))
		}
	}
	slices.Sort(effects)
	return slices.Compact(effects)
}
