package job

import (
	"encoding/json"
	"regexp"

	"github.com/step-upgrade/step/internal/kube/object"
)

// Use is what a step's Jobs and Pods may have used to change the cluster.
type Use int

// The uses.
const (
	None      Use = iota // it has none of them
	Programs             // of their own
	WithTools            // kubectl or helm too
)

var tools = regexp.MustCompile(`kubectl|[\s"/](helm|oc)[\s":]`)

// UseOf goes by the words of their specs.
func UseOf(objects []*object.Object) Use {
	use := None
	for _, o := range objects {
		if !RunsOnce(o.ID().Kind) {
			continue
		}
		if spec, _ := json.Marshal(o.Object["spec"]); tools.Match(spec) { // It came from JSON.
			return WithTools
		}
		use = Programs
	}
	return use
}
