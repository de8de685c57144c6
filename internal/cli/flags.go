package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

const (
	defaultDir       = "upgrades"
	defaultName      = "default"
	defaultNamespace = "kube-system"
	defaultGrace     = 4 * time.Second
	longestWait      = 365 * 24 * time.Hour
)

type format string

const (
	formatText       format = "text"
	formatJSON       format = "json"
	formatPrometheus format = "prometheus"
)

// globalFlags are those that every command takes.
type globalFlags struct {
	dir, settings       string
	name                steps.Component
	namespace           string
	clusterName         string
	kubeconfig, context string
	stateFile           string
	values              []string
	wait, ttl, grace    time.Duration
	output, logFormat   format
	// noSettings is set by no flag, but where the settings at hand are not to be trusted.
	noSettings bool
}

func (f *globalFlags) add(set *pflag.FlagSet) {
	f.values = nil
	f.dir, f.ttl, f.grace = defaultDir, checkpoint.DefaultTTL, defaultGrace
	set.Var(textValue("folder", &f.dir), "dir", "the tree of releases")
	set.Var(textValue("file", &f.settings), "settings", "the settings, if not step.yaml in the tree")
	set.Var(&value{kind: "name", accept: func(text string) (err error) { f.name, err = steps.ParseComponent(text); return err }},
		"name", `the component (default: the settings' name, else "default")`)
	set.VarP(&value{kind: "name", accept: func(text string) (err error) { f.namespace, err = steps.ParseNamespace(text); return err }},
		"namespace", "n", "the namespace of the record (default: the settings' namespace, else kube-system)")
	set.Var(textValue("name", &f.clusterName), "cluster-name", "a name for this cluster; once recorded, every write must give the same")
	set.Var(textValue("file", &f.kubeconfig), "kubeconfig", "the kubeconfig, which may be a pipe (default: as kubectl)")
	set.Var(textValue("name", &f.context), "context", "the kubeconfig's context")
	set.Var(textValue("file", &f.stateFile), "state-file", "keep the record in this file, to try a tree without a cluster")
	set.Var(&value{kind: "file", accept: func(text string) error {
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" {
				f.values = append(f.values, line)
			}
		}
		return nil
	}}, "values", "values that override the tree's, from a file or a pipe; may be repeated")
	set.Var(durationValue(&f.wait, 0, longestWait), "wait", "how long to wait for the lock, other components, an approval or the window")
	set.Var(durationValue(&f.ttl, checkpoint.MinTTL, checkpoint.MaxTTL), "lock-ttl", "how long the lock outlives a silent runner")
	set.Var(durationValue(&f.grace, 0, time.Hour), "grace", "how long a script has to stop before it is killed")
	set.VarP(choiceValue(&f.output, formatText, formatJSON, formatPrometheus), "output", "o", "the format of results; prometheus is for status")
	set.Var(choiceValue(&f.logFormat, formatText, formatJSON), "log-format", "the format of progress")
}

func addTarget(set *pflag.FlagSet, to *version.Target, usage string) {
	set.Var(&value{kind: "version", accept: func(text string) error { return setVersion(to, text) }}, "to", usage)
	addRevision(set, &to.Revision)
}

func setVersion(to *version.Target, text string) error {
	parsed, err := version.ParseTarget(text)
	if err != nil {
		if text == plan.SomeVersion {
			return fmt.Errorf("put the real version in place of %s, such as v1.2.3", text)
		}
		return fmt.Errorf("%w; for a commit or a branch, give its release and add --revision", err)
	}
	*to = parsed.AtRevision(to.Revision)
	return nil
}

func addRevision(set *pflag.FlagSet, revision *string) {
	set.Var(&value{kind: "commit", accept: func(text string) error {
		*revision = strings.TrimSpace(text)
		return version.CheckRevision(*revision)
	}}, "revision", "the revision of the source, when it is not a tag")
}

func addReason(set *pflag.FlagSet, reason *string) {
	set.Var(&value{kind: "text", accept: func(text string) error {
		if *reason = strings.TrimSpace(text); len(*reason) > checkpoint.MaxReason {
			return fmt.Errorf("is longer than the limit of %d bytes", checkpoint.MaxReason)
		}
		if *reason == plan.SomeRestore {
			return fmt.Errorf("say what you restored, and from where, in place of %q", text)
		}
		if *reason == plan.SomeCheck || *reason == plan.SomeHurry {
			return fmt.Errorf("put your own words in place of %q", text)
		}
		return nil
	}}, "reason", "why, for the history")
}

func missingReason(what string) error {
	return plan.Usagef("%s goes on record, so say why with --reason", what)
}

func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("to") != nil:
		return plan.Usagef("%s takes no arguments; did you mean --to %s?", cmd.Name(), args[0])
	}
	return plan.Usagef("%s takes no arguments, but got %q", cmd.Name(), args[0])
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return plan.Usagef("%s takes one argument: %s", cmd.Name(), what)
		}
		return nil
	}
}

func parseID(text string) steps.ID { return steps.ID(norm.NFC.String(text)) }

// idSeparator is a line break, or a comma or a space before the next id. A file's name may hold either of those.
var idSeparator = regexp.MustCompile(`[,\s]+((?:[vV]?[0-9][0-9.]*/)?(?:prepare|migrate|apply)/)`)

func parseIDs(text string) []steps.ID {
	var ids []steps.ID
	for line := range strings.Lines(idSeparator.ReplaceAllString(text, "\n$1")) {
		if id := parseID(strings.TrimSpace(line)); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}
