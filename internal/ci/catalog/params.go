package catalog

// place is a set of the files that have a param.
type place int

const (
	task place = 1 << iota
	stepAction
	upgrade       // the Pipeline step-upgrade, which hands the param to its prepare, migrate and apply tasks
	upgradeStatus // and to its status task
	fleet         // the Pipeline step-fleet, which hands the param to its upgrade tasks
	fleetStatus   // and to its status task
	rollback      // the Pipeline step-rollback, which hands the param to its rollback task
	waves         // the Pipeline of one fleet's waves, which hands the param to all its tasks
	action

	commands  = task | stepAction | action // all that run any one command
	forward   = upgrade | fleet | waves
	pipelines = forward | rollback
	statuses  = upgradeStatus | fleetStatus
	inTekton  = task | stepAction | pipelines
	runs      = commands | pipelines
	upgrades  = commands | forward
	rollbacks = commands | rollback
)

// param is a Tekton param, or an input of the action. Two rows share a name where their words or defaults differ.
type param struct {
	Name        string
	Description string
	Default     string
	Required    bool
	Array       bool
	in          place
	// notAFlag is set for a param that its file uses itself. Any other reaches the binary as the flag of its name.
	notAFlag bool
}

// params is the one table from which every file is written. Released names and defaults have to keep working.
func params() []param {
	return []param{
		{
			Name: "source", in: stepAction, notAFlag: true, Required: true,
			Description: "The path of the workspace that holds the tree. It is the scripts' working directory.",
		},
		{
			Name: "command", in: task | stepAction, notAFlag: true, Default: "upgrade",
			Description: "The command to run, such as upgrade, prepare, migrate, apply, plan, status, check, verify, undo, rollback, fleet or sync.",
		},
		{
			Name: "command", in: action, notAFlag: true, Default: "upgrade",
			Description: "The command to run, such as upgrade, plan, prepare, migrate, apply, status, check, verify, rollback, fleet, sync or validate.",
		},
		{
			Name: "args", in: task | stepAction, notAFlag: true, Array: true,
			Description: "The command's arguments and further flags, such as the version of baseline.",
		},
		{Name: "args", in: action, notAFlag: true, Description: "The command's arguments and further flags, one a line."},
		{Name: "to", in: commands, Description: "The version to reach."},
		{Name: "to", in: forward, Description: "The version to reach. It is needed unless a package gives it."},
		{Name: "to", in: rollback, Description: "The version that the rollback has to lead to. Default is the one before the last upgrade."},
		{Name: "revision", in: upgrades | statuses, Description: "The revision of the source, when it is not a tag."},
		{Name: "dir", in: inTekton | statuses, Default: "upgrades", Description: "The tree, relative to the source."},
		{Name: "dir", in: action, Description: "The tree. Default is upgrades."},
		{Name: "package", in: runs | statuses, Description: "A package to take the tree from: oci://HOST/PATH:TAG, or a file. Needs key or digest."},
		{Name: "key", in: runs | statuses, Description: "The public key that has to have signed the package: the key itself, or a file."},
		{Name: "digest", in: runs | statuses, Description: "The digest that the package has to have."},
		{Name: "registry", in: runs, Description: "The registry to which images are moved. Default is the recorded one, else the one in step.yaml."},
		{Name: "plain-http", in: runs | statuses, Description: `"true" allows registries without TLS.`},
		{Name: "settings", in: runs | statuses, Description: "The settings file, if not step.yaml in the tree."},
		{Name: "name", in: runs | statuses, Description: `The component. Default is the name in step.yaml, else "default".`},
		{
			Name: "namespace", in: runs | statuses,
			Description: "The namespace of the record. Default is the one in step.yaml, else kube-system.",
		},
		{
			Name: "cluster-name", in: commands | upgrade | rollback,
			Description: "A name for the cluster. Once recorded, every write must give the same.",
		},
		{Name: "context", in: commands | upgrade | rollback | upgradeStatus, Description: "The kubeconfig's context."},
		{
			Name: "need-context", in: task, notAFlag: true,
			Description: `"true" fails the task if context is empty, instead of using the kubeconfig's current one.`,
		},
		{Name: "values", in: runs | statuses, Description: "Files of values that override the tree's, one path a line."},
		{Name: "no-values", in: runs, Description: `"true" goes on without files of values that the last run had.`},
		{Name: "install", in: upgrades, Description: `"true" allows a first installation.`},
		{Name: "resume", in: commands, Description: `"true" lets prepare accept a partial upgrade to the same release.`},
		{Name: "skip", in: runs, Description: "Ids of steps to leave out, one a line. Needs reason."},
		{Name: "reason", in: upgrades, Description: "Why, for the history."},
		{Name: "reason", in: rollback, Required: true, Description: "Why, for the history."},
		{Name: "keep", in: rollbacks, Description: "For a rollback: ids of migrations whose results the earlier version works with, one a line."},
		{Name: "restored", in: rollbacks, Description: `"true" is your word that the data is back as the earlier version had it. For a rollback, and for abort.`},
		{Name: "previous", in: rollbacks, Description: "For a rollback: the tree as it was at the earlier version, as a folder, a package or git:COMMIT."},
		{Name: "previous-values", in: rollbacks, Description: "For a rollback: the files of values that the earlier version had, if the upgrade had others."},
		{Name: "go-back", in: upgrades, Description: `"true" allows going back to a superseded revision. Needs reason.`},
		{Name: "force-conflicts", in: runs, Description: `"true" lets manifests take fields from other managers.`},
		{Name: "adopt", in: runs, Description: `"true" lets steps take whole objects over from kubectl and Helm, and drop the values that helm gave a release.`},
		{Name: "through", in: upgrades, Description: `"true" upgrades to every release of the tree on the way.`},
		{Name: "now", in: upgrades, Description: `"true" starts although the window is closed. Needs reason.`},
		{Name: "fleet-file", in: commands | waves, Description: "For the command fleet: the waves, if not fleet.yaml in the tree."},
		{Name: "stop-after", in: runs &^ waves, Description: "The id of a step after which to stop, without recording the version."},
		{Name: "owed", in: commands, Description: `"true" makes undo leave alone what a planned stop has left in effect.`},
		{
			Name: "wait", in: inTekton, Default: "5m",
			Description: "How long to wait for the lock, other components, an approval or the window. " +
				"Keep it above lock-ttl plus 30s, so that a retry outlasts a dead pod's lock.",
		},
		{Name: "wait", in: action, Description: "How long to wait for the lock, other components, an approval or the window."},
		{Name: "lock-ttl", in: runs, Description: "How long the lock outlives a silent runner. Default is 2m."},
		{
			Name: "at-once", in: task, notAFlag: true,
			Description: "How many tasks of one PipelineRun may run upgrade, prepare, migrate, apply or fleet member at the same time. Default is no cap.",
		},
		{
			Name: "at-once", in: fleet, notAFlag: true,
			Description: "How many clusters may be upgraded at the same time. Default is all. Needs the rights of step generate tekton --allow-at-once.",
		},
		{Name: "rollback", in: action, Description: `"true" makes plan show what a rollback would do, and test prove it.`},
		{Name: "diff", in: action, Description: `"true" makes plan show what manifests, charts and actions would change.`},
		{Name: "show-secrets", in: action, Description: `"true" makes that diff show Secrets and the values from the input "values". They are then in the job's log.`},
		{Name: "all", in: action, Description: `"true" makes status and check read every component.`},
		{Name: "stuck-for", in: commands, Description: "Lets an open upgrade pass check until it has been stopped for this long."},
		{Name: "all-contexts", in: commands, Description: `"true" makes status and check read every context of the kubeconfig.`},
		{
			Name: "grace", in: action,
			Description: "How long a script has to stop. Above the default of 4s, a cancelled job may end before it has saved.",
		},
		{Name: "state-file", in: action, Description: "Keeps the record in this file, to try a tree without a cluster."},
		{Name: "output", in: action, Description: "The format of results, text or json; for status also prometheus."},
		{Name: "log-format", in: action, Description: "The format of progress, text or json."},
		{
			Name: "kubeconfig", in: task | pipelines | statuses, notAFlag: true, Default: "kubeconfig",
			Description: "The file's name in the kubeconfig workspace.",
		},
		{
			Name: "kubeconfig", in: stepAction,
			Description: "The path of a kubeconfig, when the cluster to upgrade is not the one that runs Tekton.",
		},
		{Name: "kubeconfig", in: action, Description: "A kubeconfig's path in the checkout, or its content."},
		{Name: "image", in: task | pipelines | statuses, notAFlag: true, Description: "An image built from step's Dockerfile."},
		{Name: "image", in: stepAction, notAFlag: true, Description: "The image in which the scripts run."},
		{
			Name: "binary", in: stepAction, notAFlag: true, Default: "/usr/local/bin/step",
			Description: "The absolute path of step, in that image or in a volume of the Task.",
		},
		{
			Name: "toolbox", in: task | pipelines | statuses, notAFlag: true,
			Description: "The image in which the scripts run, if they need other tools than image has. It need not contain step.",
		},
		{
			Name: "git-url", in: task | pipelines | statuses, notAFlag: true,
			Description: "A repository to clone into the source workspace first.",
		},
		{
			Name: "git-revision", in: task | forward | statuses, notAFlag: true,
			Description: "The commit, tag or branch to clone. Default is revision, else HEAD.",
		},
		{
			Name: "git-revision", in: rollback, notAFlag: true,
			Description: "The commit, tag or branch that the upgrade ran from, or a later one. Default is HEAD.",
		},
		{
			Name: "git-depth", in: task | pipelines | statuses, notAFlag: true,
			Description: "How many commits to clone. Default is all, so that git describe works.",
		},
		{
			Name: "git-submodules", in: task | pipelines | statuses, notAFlag: true,
			Description: `"false" leaves the submodules out, and "true" needs them all. By default, only those of the tree are needed.`,
		},
	}
}

const defaultImage = "localhost/step:dev"

// result is what a Task reports, and an output of the action.
type result struct{ Name, Description string }

func results() []result {
	return []result{
		{"phase", "unknown, current, preparing, prepared or partial. Empty if the record was not read."},
		{"version", "The applied version, or empty."},
		{"failed-step", "The step at which the open upgrade stopped, or empty."},
		{"held", "Why the open upgrade is held, beginning with approval, window or components; or empty."},
		{"package", "The package that the upgrade runs from, with its digest; or empty."},
	}
}
