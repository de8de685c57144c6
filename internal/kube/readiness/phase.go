package readiness

import (
	"regexp"
	"strings"
)

// These match a phase in lower case, and without spaces, dashes and underscores.
var (
	failedPhase     = regexp.MustCompile(`failed|failure|^(fail|failing|error|errored|aborted|cancell?ed|invalid|timedout)$`)
	unfinishedPhase = regexp.MustCompile(`^(new|pending|queued|notready|inprogress|progressing|processing|reconciling|` +
		`creating|initiali[sz]ing|provisioning|installing|deploying|starting|updating|upgrading|migrating|scaling|restarting|` +
		`restoring|backingup|uploading|terminating|deleting|waiting.*|finalizing.*)$`)
	// A kind that does one piece of work is not finished while it runs. Any other is as it should be.
	workKind = regexp.MustCompile(`(Backup|Restore|Snapshot|Migration|Workflow|Job|Run)$`)
	phaseGap = strings.NewReplacer(" ", "", "-", "", "_", "")
)

// byPhase judges by the words that many operators share. Any other phase counts as ready.
func byPhase(phase, kind string) Verdict {
	const otherwise = `; if that is fine, add a "ready" rule to step.yaml`
	switch word := phaseGap.Replace(strings.ToLower(phase)); {
	case failedPhase.MatchString(word):
		return failed("its phase is " + phase + otherwise)
	case unfinishedPhase.MatchString(word), (word == "running" || word == "started") && workKind.MatchString(kind) && !strings.HasPrefix(kind, "Scheduled"):
		return Waitingf("its phase is %s", phase)
	}
	return Verdict{State: Ready}
}
