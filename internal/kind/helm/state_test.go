package helm

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/kube"
)

// historyOf reads revisions such as "deployed, failed runner=us stage=post-install". A revision with labels is a step's,
// unless it has "copied", as one has that the helm program has made on top of a step's.
func historyOf(text string) history {
	var h history
	for entry := range strings.SplitSeq(text, ",") {
		words := strings.Fields(entry)
		if len(words) == 0 {
			continue
		}
		r := &release.Release{Version: len(h) + 1, Info: &release.Info{Status: status.Status(words[0])}, Labels: map[string]string{}}
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, "=")
			r.Labels[kube.AnnotationPrefix+name] = value
			r.Labels[revisionLabel] = strconv.Itoa(r.Version)
		}
		if slices.Contains(words, "copied") {
			r.Labels[revisionLabel] = strconv.Itoa(r.Version - 1)
		}
		h = append(h, r)
	}
	return h
}

func TestAReleasesStateFromItsHistory(t *testing.T) {
	type reading struct {
		state    state
		inEffect string // the revisions' numbers
		installs bool
		resumes  bool // the last revision is an attempt at this work
	}
	for text, want := range map[string]reading{
		"":                                       {absent, "", true, false},
		"deployed":                               {deployed, "1", false, false},
		"superseded, deployed":                   {deployed, "2", false, false},
		"superseded, uninstalled":                {uninstalled, "", true, false},
		"superseded, uninstalled work=this":      {uninstalled, "", true, false},
		"deployed, failed, failed":               {failed, "123", false, false},
		"deployed, deployed runner=us work=this": {deployed, "2", false, true},
		"deployed, failed runner=us work=this":   {failed, "12", false, true},
		"deployed, failed runner=us work=other":  {failed, "12", false, false},

		// The helm program upgrades its own failed installation. A step finishes its own.
		"failed": {failed, "1", false, false},
		"failed runner=us work=this stage=pre-install":        {failed, "1", true, true},
		"failed stage=post-install, failed stage=pre-install": {failed, "12", true, false},
		"uninstalled, failed stage=pre-install":               {failed, "2", true, false},
		"pending-install":                                     {busy, "1", true, false},

		"deployed, pending-upgrade runner=us work=this":        {interrupted, "12", false, true},
		"deployed, pending-upgrade runner=them":                {busy, "12", false, false},
		"deployed, pending-upgrade runner=us work=this copied": {busy, "12", false, false},
		"deployed, pending-rollback":                           {busy, "12", false, false},
		"superseded, superseded, pending-upgrade":              {busy, "23", false, false},
		"superseded work=this, deployed work=this copied":      {deployed, "2", false, false},

		"superseded, uninstalling":                            {busy, "2", false, false},
		"deployed, uninstalling":                              {busy, "12", false, false},
		"uninstalling runner=us work=this stage=pre-delete":   {interrupted, "1", false, false},
		"uninstalling runner=us work=this stage=post-upgrade": {busy, "1", false, false},
	} {
		h := historyOf(text)
		got := reading{state: h.state("us"), installs: h.neverInstalled(), resumes: h.attemptAt("this") != nil}
		for _, r := range h.inEffect() {
			got.inEffect += strconv.Itoa(r.Version)
		}
		if got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}
