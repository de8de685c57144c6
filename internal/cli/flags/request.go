package flags

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// AddRequest adds the flags of an upgrade. [plan.Request.Args] writes them again, for offers.
func AddRequest(set *pflag.FlagSet, request *plan.Request) {
	AddTarget(set, &request.To, "the version to reach (default: the open upgrade's, then configVersion)")
	AddRun(set, request)
	AddSwitch(set, &request.Install, "install", "allow a first installation, where there is no record")
	AddSwitch(set, &request.Resume, "resume", "let prepare accept a partial upgrade to the same release")
	AddSwitch(set, &request.GoBack, "go-back", "allow going back to a superseded revision; needs --reason")
	AddSwitch(set, &request.Now, "now", "start although the window is closed; needs --reason")
	if request.Verb == plan.Upgrade {
		AddSwitch(set, &request.Through, "through", "upgrade to every release of the tree on the way, one after the other")
	}
}

// AddRun adds the flags that an upgrade and a rollback share.
func AddRun(set *pflag.FlagSet, request *plan.Request) {
	AddReason(set, &request.Reason)
	AddSwitch(set, &request.ForceConflicts, "force-conflicts", "let manifests take fields from other managers, in this run")
	AddSwitch(set, &request.Adopt, "adopt", "let steps take whole objects over from kubectl and Helm, and drop the values that helm gave a release, in this run")
	AddSwitch(set, &request.NoValues, "no-values", "go on without --values that the last run had")
	stopAfter := Func("id", func(text string) error {
		request.StopAfter = ParseID(text)
		return nil
	})
	set.Var(stopAfter, "stop-after", "end the run after this step, without recording the version")
	set.Var(idList(&request.Skip), "skip", "leave this step out; needs --reason; may be repeated")
}

// AddRollback adds the flags that only a rollback has.
func AddRollback(set *pflag.FlagSet, request *plan.Request) {
	set.Var(idList(&request.Keep), "keep", "your word that the earlier version works with this migration's result; may be repeated")
	AddSwitch(set, &request.Restored, "restored", "your word that the data is back as the earlier version had it, so no migration is taken back")
	set.Var(Parsed("source", &request.Previous, parsePrevious), "previous", "the tree as it was at the earlier version: a folder, a package, or git:COMMIT")
	set.Var(Lines("file", &request.PreviousValues), "previous-values", "the --values that the earlier version had, if the upgrade had others; may be repeated")
}

func parsePrevious(text string) (string, error) {
	source := strings.TrimSpace(text)
	switch {
	case source == plan.SomeTree:
		return "", fmt.Errorf("put a folder, a package, or git:COMMIT, in place of %s", text)
	case strings.HasPrefix(source, checkpoint.GitPrefix):
		return source, nil
	case strings.Contains(source, "://"):
		at, err := pack.ParseLocation(source)
		return at.String(), err
	}
	return filepath.Abs(source) // It is kept in the history, and a resume may start in another folder.
}

func idList(ids *[]steps.ID) *Value {
	return Func("id", func(text string) error {
		*ids = append(*ids, parseIDs(text)...)
		return nil
	})
}

// AddTarget adds --to and --revision.
func AddTarget(set *pflag.FlagSet, to *version.Target, usage string) {
	set.Var(Version(to), "to", usage)
	AddRevision(set, &to.Revision)
}

// Version is a value for [SetVersion].
func Version(to *version.Target) *Value {
	return Func("version", func(text string) error { return SetVersion(to, text) })
}

// SetVersion gives a target its version, and keeps the revision that a flag has given it.
func SetVersion(to *version.Target, text string) error {
	if text == plan.SomeVersion {
		return fmt.Errorf("put the real version in place of %s, such as v1.2.3", text)
	}
	parsed, err := version.ParseTarget(text)
	if err != nil {
		return fmt.Errorf("%w; for a commit or a branch, give its release and add --revision", err)
	}
	*to = parsed.AtRevision(to.Revision)
	return nil
}

// AddRevision adds --revision.
func AddRevision(set *pflag.FlagSet, revision *string) {
	set.Var(Parsed("commit", revision, parseRevision), "revision", "the revision of the source, when it is not a tag")
}

func parseRevision(text string) (string, error) {
	revision := strings.TrimSpace(text)
	return revision, version.CheckRevision(revision)
}

// AddReason adds --reason.
func AddReason(set *pflag.FlagSet, reason *string) {
	set.Var(Parsed("text", reason, parseReason), "reason", "why, for the history")
}

func parseReason(text string) (string, error) {
	reason := strings.TrimSpace(text)
	switch {
	case len(reason) > checkpoint.MaxReason:
		return "", fmt.Errorf("is longer than the limit of %d bytes", checkpoint.MaxReason)
	case reason == plan.SomeRestore:
		return "", fmt.Errorf("say what you restored, and from where, in place of %q", text)
	case reason == plan.SomeCheck || reason == plan.SomeHurry:
		return "", fmt.Errorf("put your own words in place of %q", text)
	}
	return reason, nil
}

// ParseID spells a step's id as the tree does.
func ParseID(text string) steps.ID { return steps.ID(norm.NFC.String(text)) }

// idSeparator is a line break, or a comma or a space before the next id. A file's name may hold either of those.
var idSeparator = regexp.MustCompile(`[,\s]+((?:[vV]?[0-9][0-9.]*/)?(?:prepare|migrate|rollback|apply)/)`)

func parseIDs(text string) []steps.ID {
	var ids []steps.ID
	for _, line := range ci.NonEmptyLines(idSeparator.ReplaceAllString(text, "\n$1")) {
		ids = append(ids, ParseID(line))
	}
	return ids
}
