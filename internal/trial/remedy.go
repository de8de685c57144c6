package trial

import (
	"regexp"
	"strings"

	"github.com/step-upgrade/step/internal/trial/compare"
)

// This file has the usual ways out of what a test finds.

func remedy(f *Fault) string {
	if f.Failure != nil {
		return remedyForFailure(strings.Join(append(f.Failure.Output, f.Failure.Message), "\n"))
	}
	d := f.Differences[0]
	switch {
	case d.Change == compare.Unlinked:
		return "store the random value with the first write, and have a repeat read it back from there"
	case d.Change == compare.Extra && d.OfFile():
		return "keep temporary files in $TMPDIR, and give the others a name that is the same in every attempt"
	case d.Change == compare.Extra:
		return "use a name that is the same in every attempt, such as one with $STEP_TO_VERSION; remove what is only temporary"
	case d.Change == compare.Missing || d.Change == compare.Removed:
		return "do not take an early write for proof that all is done: check each write by itself, and delete the old only once the new is stored"
	case d.Varies() && !d.OfFile():
		return "a repeat must neither add to the value, nor read it from what the first attempt has deleted"
	case d.OfFile():
		return "write the whole file anew, or check that a line is absent before adding it"
	case d.Change == compare.Added || strings.HasPrefix(d.Got, strings.TrimSuffix(d.Want, `"`)):
		return "check that an entry is absent before adding it, or set the whole list"
	}
	return "do not compute a value from one that the step itself changes: set it outright, or note the old one in the same write. The Scale action does that for replicas"
}

func remedyForFailure(output string) string {
	for _, known := range []struct{ signs, remedy string }{
		{`another operation|name that is still in use|has no deployed releases|release: not found`,
			"the helm program cannot resume after a kill; make this a Helm step, which can"},
		{
			`had not ended after`,
			"a repeat must not wait for something that only the first attempt would have done, such as freeing a lock; step holds a lock already",
		},
		{`--overwrite is false`, "add --overwrite"},
		{`AlreadyExists|already exists`, "use kubectl apply, as in: kubectl create ... --dry-run=client -o yaml | kubectl apply -f -"},
		{
			`server rejected our request|jsonpatch|nonexistent key|Duplicate value`,
			"a JSON patch may not apply twice; use a merge patch, which removes a field with null, or a Patch action",
		},
		{`NotFound|not found`, "what the first attempt removed is gone: add --ignore-not-found, check for it first, or use a Delete action"},
		{
			`File exists|No such file or directory|nothing to commit`,
			"check whether the first attempt has done this already, or use a form that allows for it, such as mkdir -p or rm -f. HOME and $TMPDIR do not outlive a kill",
		},
	} {
		if regexp.MustCompile(known.signs).MatchString(output) {
			return known.remedy
		}
	}
	return "have the step check what its first attempt has done; $STEP_PREVIOUS_STATE is \"interrupted\" then"
}

// adviceOnRun explains what the test's surroundings may have to do with a failure.
func adviceOnRun(f *Failure, noControllers bool) string {
	advice := "Scripts get an empty HOME, and only the variables that test.env names. test.before and test.setup can make what the tree expects to find"
	if noControllers {
		advice += ". No pod runs here: a script can check $STEP_TEST, or you can use --real"
	}
	if f.Path == "" {
		return "To check the tree itself, run step validate. " + advice
	}
	return advice
}
