package apiserver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

// This file tests the rule that an upgrade, however it was interrupted, edited and resumed, ends as one clean run of the final tree would, or is refused.

// truthHistory is one cluster's troubled life, beside a twin to which nothing happens.
type truthHistory struct {
	*truthTree
	cluster, twin *truthCluster
	states        string
	inGit         bool
	// applied and goal are places in the tree's releases. patch is that of the goal's version.
	applied, goal, patch int
	story                []string
}

func (h *truthHistory) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

func (h *truthHistory) target() string { return fmt.Sprintf("%s.%d", h.releases[h.goal].name, h.patch) }

// withValues adds the flag that the operator means to give.
func (h *truthHistory) withValues(args ...string) []string {
	if h.given {
		return append(args, "--values", "given.yaml")
	}
	return args
}

func (h *truthHistory) upgradeArgs(more ...string) []string {
	return h.withValues(append([]string{"upgrade", "--to", h.target()}, more...)...)
}

func (h *truthHistory) run(c *truthCluster, writes int, args ...string) harness.Result {
	result := c.run(writes, args...)
	if c == h.cluster || result.Code != 0 {
		h.tell("%s$ step %s%s\n%s%s[exit %d]", when(c == h.twin, "twin"), strings.Join(args, " "), when(writes > 0, fmt.Sprint(" # killed after write ", writes)),
			result.Stderr, result.Stdout, result.Code)
	}
	return result
}

func (h *truthHistory) git(args string) {
	if h.inGit {
		h.Shell(0, "git "+args)
	}
}

func (h *truthHistory) commit() { h.git("add -A && git commit -q --allow-empty -m edit") }

// follow runs the commands that a result offers first, as far as they succeed.
func (h *truthHistory) follow(c *truthCluster, offering harness.Result) (last harness.Result) {
	for line := range strings.Lines(strings.NewReplacer("YOUR_VALUES_FILE", "given.yaml", "TREE_OF_THAT_VERSION", h.previousTree()).Replace(offering.Offer())) {
		var args []string
		for _, word := range shellWord.FindAllString(line, -1)[1:] {
			args = append(args, strings.Trim(word, "'"))
		}
		last = h.run(c, 0, args...)
		if last.Code != 0 && args[0] != "upgrade" && args[0] != "rollback" {
			h.T.Fatalf("an offered command has failed: %s", line)
		} else if last.Code != 0 {
			break
		}
	}
	return last
}

var shellWord = regexp.MustCompile(`'[^']*'|\S+`)

// finish runs the upgrade to its end, as an operator would who does what each message says.
func (h *truthHistory) finish(c *truthCluster, args []string) {
	result := h.run(c, 0, args...)
	for range 10 {
		outcome, _, _ := strings.Cut(result.Stdout, "Next:")
		switch {
		case result.Code == 0 && !strings.Contains(outcome, h.target()+" "): // The offer was about an upgrade on the way.
			result = h.run(c, 0, args...)
		case result.Code == 0:
			return
		case result.Code == 3:
			result = h.follow(c, result)
		case result.Code == 1 && strings.Contains(result.Stderr, "--force-conflicts for one run"):
			result = h.run(c, 0, h.upgradeArgs("--through", "--force-conflicts")...)
		default:
			h.T.Fatal("the upgrade has failed, although nothing is in its way")
		}
	}
	h.T.Fatal("the offers lead nowhere")
}

// open is the release of the open upgrade, or nil.
func (h *truthHistory) open() *truthRelease {
	target := h.cluster.record()["target"]
	if i := slices.IndexFunc(h.releases, func(r *truthRelease) bool { return strings.HasPrefix(target, r.name+".") }); i >= 0 {
		return h.releases[i]
	}
	return nil
}

// troubledRun reports whether the run has claimed that the target is applied.
func (h *truthHistory) troubledRun() bool {
	c := h.cluster
	args := h.upgradeArgs("--through")
	writes := 0
	switch trouble := h.random.IntN(10); {
	case trouble < 4:
		writes = 1 + h.random.IntN(28)
	case trouble < 7:
		failing := "fail-" + pickOne(h.random, "20-data.sh", "60-look.sh", "60-look.sh", "95-last.sh", "95-last.sh", "15-smoke.sh")
		h.tell("%s", failing)
		c.note(failing, "")
		defer func() { c.check(os.Remove(filepath.Join(c.state, failing))) }()
	case trouble < 9:
		c.nextJob = pickOne(h.random, failsOnce, outlives)
		h.tell("the next Job has the fate %d", c.nextJob)
	default:
		stop := h.releases[h.goal].name + "/" + pickOne(h.random, configStep, "apply/60-look.sh", "apply/95-last.sh")
		args = append(args, "--stop-after", stop)
	}
	result := h.run(c, writes, args...)
	if result.Code == 2 || result.Code > 3 {
		h.T.Fatal("that is neither a failure nor a refusal")
	}
	return result.Code == 0 && strings.Contains(result.Stdout, "applied")
}

// meddle does one thing between two runs. It reports whether a run of its own has claimed that the target is applied.
func (h *truthHistory) meddle(open *truthRelease) (claimed bool) {
	switch h.random.IntN(12) {
	case 0, 1:
		harness.Equal(h.T, "the exit code of undo", h.run(h.cluster, 0, h.withValues("undo", "--owed")...).Code, 0)
	case 2, 3, 4:
		h.edit(pickOne(h.random, open, open, h.releases[h.goal]))
	case 5:
		h.redo(open)
	case 6, 7:
		h.changeByHand()
	case 8:
		h.changeHarmlessly(open)
	case 9:
		// A slip that the run has to notice, if it makes a difference.
		slip := pickOne(h.random, []string{"upgrade", "--to", h.target(), "--through"}, h.upgradeArgs("--through", "--cluster-name", "other"))
		return h.run(h.cluster, 0, slip...).Code == 0
	case 10:
		if open == h.releases[h.goal] {
			h.patch++
		}
	case 11:
		return h.runOlderCheckout(open)
	}
	return false
}

func (h *truthHistory) edit(r *truthRelease) {
	file := pickOne(h.random, configStep, webStep, chartStep, renderStep)
	h.tell("an edit of %s/%s", r.name, file)
	r.edits[file]++
	h.write(r)
	h.commit()
}

func (h *truthHistory) redo(open *truthRelease) {
	id := pickOne(h.random, configStep, configStep, "apply/60-look.sh", keyStep, keyStep)
	if id == keyStep {
		if !open.key {
			return
		}
		// The twin has run the key's step of a release that is applied, so that has to keep its key.
		if slices.Index(h.releases, open) > h.applied {
			harness.Must(h.T, os.WriteFile(filepath.Join(h.states, "key-"+open.name), fmt.Append(nil, len(h.story)), 0o644))
		}
	}
	harness.Equal(h.T, "the exit code of resolve", h.run(h.cluster, 0, "resolve", id, "--redo", "--reason", "again").Code, 0)
}

func (h *truthHistory) changeByHand() {
	c := h.cluster
	ctx := h.T.Context()
	configMaps := server.Client.CoreV1().ConfigMaps(c.Namespace)
	name := pickOne(h.random, "config", "charted")
	how := pickOne(h.random, "delete", "edit", "image", "rollback")
	h.tell("by hand: %s %s", how, name)
	var err error
	switch how {
	case "delete":
		// A migration's action needs the other one.
		err = configMaps.Delete(ctx, strings.ReplaceAll(name, "config", "demo"), metav1.DeleteOptions{})
	case "edit":
		_, err = configMaps.Patch(ctx, name, types.MergePatchType, []byte(`{"data":{"v":"old"}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"})
	case "image":
		patch := []byte(`{"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:old"}]}}}}`)
		_, err = server.Client.AppsV1().Deployments(c.Namespace).Patch(ctx, "web", types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl-set"})
	case "rollback":
		// Whoever rolls the service itself back starts it on purpose.
		if h.chart && !h.webInChart {
			h.tell("%s", c.StartHelm("helm4", "rollback", "app", "--force-conflicts").Wait().Stderr)
		}
	}
	c.check(err)
}

// changeHarmlessly must not make the next plan a refusal.
func (h *truthHistory) changeHarmlessly(open *truthRelease) {
	c := h.cluster
	c.jobs.Wait()
	before := c.run(0, h.upgradeArgsOf("plan")...).Code
	h.tell("a label, a note and an autoscaler")
	_, err := server.Client.CoreV1().ConfigMaps(c.Namespace).Patch(h.T.Context(), "config", types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"team":"web"}}}`), metav1.PatchOptions{FieldManager: "kubectl-label"})
	c.check(err)
	h.Write("upgrades/"+open.name+"/notes.txt", fmt.Sprint(len(h.story)))
	h.commit()
	if web := c.web(); h.autoscaled && web != nil && *web.Spec.Replicas > 0 {
		_, err = server.Client.AppsV1().Deployments(c.Namespace).Patch(h.T.Context(), "web", types.MergePatchType,
			[]byte(`{"spec":{"replicas":7}}`), metav1.PatchOptions{FieldManager: "kube-controller-manager"}, "scale")
		c.check(err)
		c.noteReplicas()
	}
	harness.Equal(h.T, "the exit code of plan after a harmless change", h.run(c, 0, h.upgradeArgsOf("plan")...).Code, before)
}

func (h *truthHistory) upgradeArgsOf(command string) []string {
	return h.withValues(command, "--to", h.target(), "--through")
}

// runOlderCheckout has a run see an edit, and then runs without that. If that succeeds, the older tree is the final one.
func (h *truthHistory) runOlderCheckout(open *truthRelease) (claimed bool) {
	if !h.inGit {
		return false
	}
	before := maps.Clone(open.edits)
	h.edit(open)
	if h.troubledRun() {
		return true
	}
	h.tell("an older checkout")
	h.git("checkout -q HEAD~")
	if h.run(h.cluster, 0, h.upgradeArgs("--through")...).Code == 0 {
		open.edits = before
		return true
	}
	h.git("checkout -q -")
	return false
}

// chooseGoal may first give the applied release a patch with a migration, which may be copied to the next release too.
func (h *truthHistory) chooseGoal() {
	applied := h.releases[h.applied]
	if h.oneIn(2) {
		id := fmt.Sprintf("migrate/25-fix-%d.sh", len(applied.migrations))
		effect := fmt.Sprintf("%s/%s", applied.name, id)
		h.tell("a patch brings %s", effect)
		applied.migrations[id] = effect
		h.write(applied)
		if h.applied+1 < len(h.releases) && h.oneIn(2) {
			h.tell("and so does the next release")
			next := h.releases[h.applied+1]
			next.migrations["migrate/26-copy-of-"+filepath.Base(id)] = effect
			h.write(next)
		}
		h.commit()
	}
	h.goal = min(h.applied+pickOne(h.random, 0, 1, 1, 1, 2), len(h.releases)-1)
	h.patch++
	if h.goal > h.applied {
		h.patch = 0
	}
}

func (h *truthHistory) upgrade() {
	h.chooseGoal()
	claimed := false
	for range 1 + h.random.IntN(3) {
		claimed = claimed || h.troubledRun()
		for range h.random.IntN(3) {
			if open := h.open(); open != nil && !claimed {
				claimed = h.meddle(open)
			}
		}
	}
	if claimed && h.oneIn(3) {
		h.edit(h.releases[h.goal])
		claimed = false
	}
	if !claimed {
		h.finish(h.cluster, h.upgradeArgs(pickOne(h.random, nil, []string{"--through"})...))
	}
	h.finish(h.twin, h.upgradeArgs("--through"))
	h.applied = h.goal
	h.compare()
}

func (h *truthHistory) compare() {
	c := h.cluster
	c.jobs.Wait()
	harness.Contains(h.T, c.record()["version"], h.target())
	harness.Equal(h.T, "what the cluster has", "\n"+c.objects(!h.autoscaled), "\n"+h.twin.objects(!h.autoscaled))
	rendered := "rendered-" + h.releases[h.goal].name
	harness.Equal(h.T, "what a script has read", c.read(rendered), h.twin.read(rendered))
	if h.releases[h.goal].restarts() {
		harness.Equal(h.T, "what the restarted pods have read", c.read("restarted"), h.twin.read("restarted"))
	}
	effects := slices.Sorted(strings.Lines(c.read("effects")))
	harness.Equal(h.T, "the effects of the migrations", strings.TrimSpace(strings.Join(effects, "")), strings.Join(h.effectsUpTo(h.goal), "\n"))
	for line := range strings.Lines(c.read("seen")) {
		h.checkSeen(append(strings.Fields(line), ""))
	}
	harness.Equal(h.T, "the exit code of verify", h.run(c, 0, h.withValues("verify")...).Code, 0)
}

// checkSeen takes a release, a step, the replicas that it saw, and the version that its upgrade left. A patch runs apply/ without the pair.
func (h *truthHistory) checkSeen(words []string) {
	r := h.releases[slices.IndexFunc(h.releases, func(r *truthRelease) bool { return r.name == words[0] })]
	id := steps.ID(words[1])
	inPair := r.undo != "" && id.Compare(stopStep) > 0 && id.Compare(steps.ID(r.undo)) < 0
	inPatch := strings.HasPrefix(words[3], r.name+".")
	if inPair && words[2] != "0" && (id.Stage() == steps.Migrate || !inPatch) {
		h.T.Fatalf("%s/%s has seen %s replicas inside its pair", r.name, id, words[2])
	}
}

// historiesPerSeed is how many upgrades one cluster goes through, each with its own troubles, and each compared with a clean run.
// One more follows, which is rolled back before it runs again.
const historiesPerSeed = 4

func checkTruthHistories(t *testing.T, firstSeed, count uint64) {
	t.Parallel()
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := &truthHistory{truthTree: newTruthTree(harness.NewSite(t), rand.New(rand.NewPCG(seed, 0))), states: t.TempDir()}
			h.cluster = newTruthCluster(t, h.Dir, h.states)
			h.twin = newTruthCluster(t, h.Dir, h.states)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log("\n" + strings.Join(h.story, "\n"))
				}
			})
			h.inGit = h.oneIn(4)
			h.git("init -q")
			h.commit()
			h.finish(h.cluster, h.upgradeArgs("--install"))
			h.finish(h.twin, h.upgradeArgs("--install"))
			for range historiesPerSeed {
				h.upgrade()
			}
			h.rollBack()
		})
	}
}

func TestGeneratedTruth(t *testing.T) { checkTruthHistories(t, 1000, 4) }
