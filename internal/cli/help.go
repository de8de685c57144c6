package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// help is what a command's --help shows. Every command accepts all the shared flags, as CI systems pass the same ones to each.
type help struct {
	// examples are command lines without the program's name.
	examples []string
	// shared are the shared flags that matter to the command.
	shared []string
	// idle are flags of its own that it accepts only so that all stages can be given the same ones.
	idle []string
}

func helpOf(command string) help {
	var (
		find  = []string{"name", "namespace", "context", "kubeconfig", "output"}
		look  = append(slices.Clone(find), "dir")
		write = append(slices.Clone(look), "cluster-name", "wait")
		tree  = []string{"dir", "settings", "values", "cluster-name", "output"}
		read  = slices.Concat(find, tree, []string{"state-file"})
		run   = slices.Concat(read, []string{"wait", "lock-ttl", "grace", "log-format"})
		later = []string{"resume", "install", "go-back"}
	)
	return map[string]help{
		"plan":     {[]string{"plan --to v1.1", "plan --to v1.1 --diff"}, read, []string{"resume"}},
		"upgrade":  {[]string{"upgrade --to v1.1", "upgrade   # resumes the open upgrade"}, run, []string{"resume"}},
		"prepare":  {[]string{"prepare --to v1.1"}, run, nil},
		"migrate":  {[]string{"migrate --to v1.1", "migrate --stop-after migrate/20-schema.sh"}, run, later},
		"apply":    {[]string{"apply --to v1.1"}, run, later},
		"sync":     {[]string{"sync", "sync --to v1.1 --wait 10m"}, slices.Concat(find, tree, []string{"wait", "log-format"}), nil},
		"status":   {[]string{"status --log", "status --all --all-contexts"}, append(slices.Clone(look), "state-file"), nil},
		"history":  {[]string{"history --name platform"}, append(slices.Clone(look), "state-file"), nil},
		"check":    {[]string{"check --to v1.1", "check --all --all-contexts --stuck-for 1h"}, append(slices.Clone(look), "cluster-name"), nil},
		"resolve":  {[]string{`resolve migrate/10-backup.sh --done --reason "took the backup by hand"`, `resolve migrate/20-schema.sh --redo --reason "safe to run again"`}, append(slices.Clone(write), "values"), nil},
		"approve":  {[]string{`approve --reason "compared the row counts"`}, write, nil},
		"undo":     {[]string{"undo", "undo --owed"}, run, nil},
		"abort":    {[]string{"abort", `abort --restored --reason "restored the snapshot of 02:00"`}, write, nil},
		"unlock":   {[]string{`unlock --reason "the runner hangs"`}, append(slices.Clone(look), "cluster-name"), nil},
		"rerun":    {[]string{"rerun --follow", "rerun ci/upgrade-x7k2p --revision 3f9a2c1"}, look, nil},
		"init":     {[]string{"init v1.0 --name shop", "init v1.1   # adds a release"}, []string{"dir", "name"}, nil},
		"validate": {[]string{"validate", "validate --dir platform/upgrades"}, tree, nil},
		"render":   {[]string{"render --to v1.1 --cluster-name prod"}, tree, nil},
		"test":     {[]string{"test", "test --to v1.3 --from each"}, append(slices.Clone(tree), "kubeconfig", "context"), nil},
		"baseline": {[]string{"baseline v1.4.2", `baseline v1.4.1 --replace --reason "the version was mistyped"`}, slices.Concat(read, []string{"wait"}), nil},
		"generate": {[]string{"generate tekton --in ci --image registry.example.com/step:v0.1.0 | kubectl apply -f -"}, []string{"dir", "name", "namespace"}, nil},
		"version":  {[]string{"version -o json"}, []string{"output"}, nil},
		"step":     {[]string{"upgrade --to v1.1", "status"}, nil, nil},
	}[command]
}

// addHelp gives the commands their examples, and keeps the flags that do not matter out of their help. Those are still completed.
func (a *app) addHelp(root *cobra.Command) {
	standard := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		name := cmd.Name()
		if cmd == root {
			name = root.Use
		}
		h := helpOf(name)
		if len(h.examples) > 0 {
			prompt := "  " + a.program() + " "
			cmd.Example = prompt + strings.Join(h.examples, "\n"+prompt)
		}
		root.PersistentFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(h.shared, flag.Name) })
		for _, name := range h.idle {
			cmd.Flag(name).Hidden = true
		}
		standard(cmd, args)
	})
}
