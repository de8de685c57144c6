package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// checkPath judges a move from the applied version.
func (p *planner) checkPath() error {
	tree, r, to := p.Tree, p.Record, p.Request.To
	from := r.Applied.Version
	evidence := append(Standing(r), Fact{Label: "asked", Text: to.String()})
	if to.Version.Compare(from) < 0 {
		return &Refusal{
			Cause:    Downgrade,
			Headline: fmt.Sprintf("%s is older than the applied version, and step never downgrades", to),
			Evidence: evidence,
			Offers: []Offer{
				Advise("Ship the fix as a later version. To see how the cluster got here", Words{"history"}),
				Advise("Only if the record is wrong, and the cluster really runs "+to.String(),
					BaselineRequest{To: to, Replace: true, Reason: "the record was wrong"}),
			},
		}
	}
	goal := to.Version.Release()
	if enters(tree, from, goal) {
		return nil
	}
	if release := tree.Folder(goal); release != nil && !release.From.IsZero() {
		evidence = append(evidence, Fact{Label: "entered", Text: "only from " + release.From.String()})
	}
	refusal := &Refusal{Cause: NoPath, Headline: fmt.Sprintf("%s cannot be reached from %s in one upgrade", to, from), Evidence: evidence}
	stops := route(tree, from, to.Version)
	if stops == nil {
		refusal.Offers = []Offer{Advise("No release in this tree leads there. To list its releases", Words{"validate"})}
		return refusal
	}
	var commands []Command
	for _, stop := range stops[:len(stops)-1] {
		commands = append(commands, Request{Verb: Upgrade, To: version.Target{Version: stop}})
	}
	for _, stop := range stops {
		if tree.Folder(stop.Release()) == nil {
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "missing", Text: fmt.Sprintf("%s has no folder for %s", tree.Dir, stop.Release())})
		}
	}
	refusal.Offers = []Offer{Advise("Take this route", append(commands, p.then(Upgrade))...)}
	return refusal
}

// enters reports whether one upgrade leads from a version into a release.
func enters(tree *steps.Tree, from version.Version, to version.Release) bool {
	at := from.Release()
	if at == to {
		return true
	}
	if release := tree.Folder(to); release != nil && !release.From.IsZero() {
		return release.From.Contains(from)
	}
	return to == version.Release{Major: at.Major, Minor: at.Minor + 1} ||
		(to == version.Release{Major: at.Major + 1} && len(tree.Between(at, to)) == 0)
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
	var releases []version.Release
	for _, folder := range tree.Between(here, goal) {
		releases = append(releases, folder.Version)
	}
	if !inTree {
		releases = append(releases, version.Release{Major: here.Major + 1}, version.Release{Major: here.Major, Minor: here.Minor + 1})
	}
	var stops []version.Version
	for _, release := range releases {
		stops = append(stops, release.First())
	}
	for _, release := range tree.Folders {
		stops = append(stops, release.From.Floors()...)
	}
	return slices.DeleteFunc(stops, func(v version.Version) bool {
		return v.Compare(at) <= 0 || v.Release().Compare(goal) >= 0 || (inTree && tree.Folder(v.Release()) == nil)
	})
}
