package apiserver_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/test/harness"
)

// This file adds rollbacks to the histories of TestGeneratedTruth. The twin stays at the earlier version meanwhile.

func (h *truthHistory) previousTree() string { return filepath.Join(h.states, "previous") }

// rollBack takes a troubled upgrade back, with troubles of its own, and then runs it again. It may do so twice.
func (h *truthHistory) rollBack() {
	h.Shell(0, "cp -r upgrades "+h.previousTree())
	earlier := h.cluster.record()["version"]
	h.goal = min(h.applied+pickOne(h.random, 0, 1, 1), len(h.releases)-1)
	h.patch++
	if r := h.releases[h.goal]; h.goal == h.applied {
		id := fmt.Sprintf("migrate/27-last-%d.sh", h.random.IntN(4))
		r.migrations[id] = r.name + "/" + id
		h.edit(r)
	} else {
		h.patch = 0
	}
	for range 1 + h.random.IntN(2) {
		if h.oneIn(3) {
			h.finish(h.cluster, h.upgradeArgs())
		} else {
			h.troubledRun()
		}
		if record := h.cluster.record(); record["phase"] == "partial" || record["version"] != earlier {
			h.troubledRollback()
			harness.Equal(h.T, "the version", h.cluster.record()["version"], earlier)
			h.compareWithEarlier()
		}
	}
	h.finish(h.cluster, h.upgradeArgs())
	h.finish(h.twin, h.upgradeArgs())
	h.applied = h.goal
	h.compare()
}

func (h *truthHistory) troubledRollback() {
	c := h.cluster
	args := h.withValues("rollback", "--reason", "bad")
	if h.goal == h.applied && h.oneIn(2) {
		args = append(args, "--previous", h.previousTree())
	}
	for range h.random.IntN(4) {
		if h.oneIn(3) {
			failing := "fail-" + pickOne(h.random, "20-data.sh", "60-look.sh", "95-last.sh", "15-smoke.sh")
			h.tell("%s", failing)
			c.note(failing, "")
			h.run(c, 0, args...)
			c.check(os.Remove(filepath.Join(c.state, failing)))
		} else {
			h.run(c, 1+h.random.IntN(24), args...)
		}
		if c.record()["phase"] != "partial" {
			continue
		}
		switch h.random.IntN(5) {
		case 0:
			harness.Equal(h.T, "the exit code of undo", h.run(c, 0, h.withValues("undo", "--owed")...).Code, 0)
		case 1:
			h.changeByHand()
		}
	}
	c.jobs.Wait()
	h.finishRollback(args)
}

// finishRollback does what each message says.
func (h *truthHistory) finishRollback(args []string) {
	result := h.run(h.cluster, 0, args...)
	for range 10 {
		switch {
		case result.Code == 0:
			return
		case result.Code == 3:
			result = h.follow(h.cluster, result)
		case result.Code == 1 && strings.Contains(result.Stderr, "--force-conflicts for one run"):
			result = h.run(h.cluster, 0, append(args, "--force-conflicts")...)
		default:
			h.T.Fatal("the rollback has failed, although nothing is in its way")
		}
	}
	h.T.Fatal("the offers lead nowhere")
}

// compareWithEarlier leaves out what a rollback keeps: Jobs, the effects of kept migrations, and what only pruning would delete.
func (h *truthHistory) compareWithEarlier() {
	later := h.releases[h.goal]
	lasting := func(c *truthCluster) string {
		return "\n" + strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(c.objects(!h.autoscaled))), func(line string) bool {
			return strings.HasPrefix(line, "Job ") || (!h.prunes && strings.HasPrefix(line, "only-in-"+later.name))
		}), "")
	}
	harness.Equal(h.T, "what the cluster has after the rollback", lasting(h.cluster), lasting(h.twin))
	effects := func(c *truthCluster) string {
		return strings.Join(slices.DeleteFunc(slices.Sorted(strings.Lines(c.read("effects"))), func(line string) bool {
			effect := strings.TrimSpace(line)
			return isKept(effect) && slices.Contains(slices.Collect(maps.Values(later.migrations)), effect)
		}), "")
	}
	harness.Equal(h.T, "the effects after the rollback", effects(h.cluster), effects(h.twin))
	harness.Equal(h.T, "the exit code of verify", h.run(h.cluster, 0, h.withValues("verify", "--dir", h.previousTree())...).Code, 0)
}
