package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"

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
	formatText format = "text"
	formatJSON format = "json"
)

// flags holds what more than one command takes.
type flags struct {
	dir, settings       string
	name                steps.Component
	namespace           string
	clusterName         string
	kubeconfig, context string
	stateFile           string
	wait, ttl, grace    time.Duration
	output, logFormat   format

	to             version.Target
	reason         string
	forceConflicts bool
}

func (f *flags) addGlobal(set *pflag.FlagSet) {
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
	set.Var(durationValue(&f.wait, 0, longestWait), "wait", "how long to wait for the lock and for other components")
	set.Var(durationValue(&f.ttl, checkpoint.MinTTL, checkpoint.MaxTTL), "lock-ttl", "how long the lock outlives a silent runner")
	set.Var(durationValue(&f.grace, 0, time.Hour), "grace", "how long a script has to stop before it is killed")
	set.VarP(choiceValue(&f.output, formatText, formatJSON), "output", "o", "the format of results")
	set.Var(choiceValue(&f.logFormat, formatText, formatJSON), "log-format", "the format of progress")
}

func (f *flags) addTarget(set *pflag.FlagSet, usage string) {
	set.Var(&value{kind: "version", accept: f.setVersion}, "to", usage)
	f.addRevision(set)
}

func (f *flags) setVersion(text string) (err error) {
	if f.to.Version, err = version.Parse(text); err != nil {
		return fmt.Errorf("%w; for a commit or a branch, give its release and add --revision", err)
	}
	return nil
}

func (f *flags) addRevision(set *pflag.FlagSet) {
	set.Var(&value{kind: "commit", accept: func(text string) error {
		f.to.Revision = strings.TrimSpace(text)
		return version.CheckRevision(f.to.Revision)
	}}, "revision", "the revision of the source, when it is not a tag")
}

func (f *flags) addReason(set *pflag.FlagSet) {
	set.Var(&value{kind: "text", accept: func(text string) error {
		if f.reason = strings.TrimSpace(text); len(f.reason) > checkpoint.MaxReason {
			return fmt.Errorf("is longer than the limit of %d bytes", checkpoint.MaxReason)
		}
		return nil
	}}, "reason", "why, for the history")
}

func (f *flags) needReason(what string) error {
	if f.reason == "" {
		return plan.Usagef("%s goes on record, so say why with --reason", what)
	}
	return nil
}

func parseID(text string) steps.ID { return steps.ID(norm.NFC.String(strings.TrimSpace(text))) }

// idSeparator is a line break, or a comma or a space before the next id. A file's name may hold either of those.
var idSeparator = regexp.MustCompile(`[,\s]+(prepare/|migrate/|apply/)`)

func parseIDs(text string) []steps.ID {
	var ids []steps.ID
	for line := range strings.Lines(idSeparator.ReplaceAllString(text, "\n$1")) {
		if id := parseID(line); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}
