package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// checkPath judges a move from the applied version.
func checkPath(tree *steps.Tree, r *checkpoint.Record, to version.Target) error {
	from := r.Applied.Version
	evidence := append(Standing(r), Fact{Label: "asked", Text: to.String()})
	if to.Version.Compare(from) < 0 {
		return &Refusal{
			Cause:    Downgrade,
			Headline: fmt.Sprintf("%s is older than the applied version, and step never downgrades", to),
			Evidence: evidence,
			Ways: []Way{
				way("Ship the fix as a later version. To see how the cluster got here", Command{"history"}),
				way("Only if the record is wrong, and the cluster really runs "+to.String(),
					withRevision(Command{"baseline", to.Version.String(), "--replace", "--reason", "the record was wrong"}, to)),
			},
		}
	}
	goal := to.Version.Release()
	if enters(tree, from, goal) {
		return nil
	}
	if release := tree.Release(goal); release != nil && !release.From.IsZero() {
		evidence = append(evidence, Fact{Label: "entered", Text: "only from " + release.From.String()})
	}
	refusal := &Refusal{Cause: NoPath, Headline: fmt.Sprintf("%s cannot be reached from %s in one upgrade", to, from), Evidence: evidence}
	stops := route(tree, from, to.Version)
	if stops == nil {
		refusal.Ways = []Way{way("No release in this tree leads there. To list its releases", Command{"validate"})}
		return refusal
	}
	var commands []Command
	for _, stop := range stops[:len(stops)-1] {
		commands = append(commands, toward(Upgrade, version.Target{Version: stop}))
	}
	for _, stop := range stops {
		if tree.Release(stop.Release()) == nil {
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "missing", Text: fmt.Sprintf("%s has no folder for %s", tree.Dir, stop.Release())})
		}
	}
	refusal.Ways = []Way{way("Take this route", append(commands, toward(Upgrade, to))...)}
	return refusal
}

// enters reports whether one upgrade leads from a version into a release.
func enters(tree *steps.Tree, from version.Version, to version.Release) bool {
	at := from.Release()
	if at == to {
		return true
	}
	if release := tree.Release(to); release != nil && !release.From.IsZero() {
		return release.From.Contains(from)
	}
	return to == version.Release{Major: at.Major, Minor: at.Minor + 1} ||
		(to == version.Release{Major: at.Major + 1} && len(between(tree, at, to)) == 0)
}

// between lists the tree's releases after one and before another.
func between(tree *steps.Tree, after, before version.Release) []version.Release {
	var list []version.Release
	for _, r := range tree.Releases {
		if r.Version.Compare(after) > 0 && r.Version.Compare(before) < 0 {
			list = append(list, r.Version)
		}
	}
	return list
}

// route finds the fewest upgrades that lead to a version, or nil. It keeps to the tree's
// releases if it can, and else names the minor versions that the tree lacks.
func route(tree *steps.Tree, from, to version.Version) []version.Version {
	const longest = 50
	for _, inTree := range []bool{true, false} {
		visited := map[version.Version]bool{from: true}
		for queue := [][]version.Version{{from}}; len(queue) > 0 && len(visited) < 100*longest; queue = queue[1:] {
			path := queue[0]
			at := path[len(path)-1]
			if enters(tree, at, to.Release()) {
				return append(path[1:], to)
			}
			for _, next := range onward(tree, at, to.Release(), inTree) {
				if !visited[next] && len(path) < longest && enters(tree, at, next.Release()) {
					visited[next] = true
					queue = append(queue, append(slices.Clone(path), next))
				}
			}
		}
	}
	return nil
}

// onward lists the versions worth a stop between at and goal: each release's first, and
// the patches that a later release's range names.
func onward(tree *steps.Tree, at version.Version, goal version.Release, inTree bool) []version.Version {
	here := at.Release()
	releases := between(tree, here, goal)
	if !inTree {
		releases = append(releases, version.Release{Major: here.Major + 1}, version.Release{Major: here.Major, Minor: here.Minor + 1})
	}
	var stops []version.Version
	for _, release := range releases {
		stops = append(stops, release.First())
	}
	for _, release := range tree.Releases {
		stops = append(stops, release.From.Floors()...)
	}
	return slices.DeleteFunc(stops, func(v version.Version) bool {
		return v.Compare(at) <= 0 || v.Release().Compare(goal) >= 0 || (inTree && tree.Release(v.Release()) == nil)
	})
}
