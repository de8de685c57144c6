# Written by `make generate`, from internal/ci/catalog.
name: step
description: Upgrade software on Kubernetes in checkpointed steps. Running the job again resumes where it stopped.
branding: {icon: chevrons-up, color: blue}

inputs:
  command:
    description: The command to run, such as upgrade, plan, prepare, migrate, apply, status, check, verify, rollback, fleet, sync or validate.
    default: upgrade
  args:
    description: The command's arguments and further flags, one a line.
  to:
    description: The version to reach.
  revision:
    description: The revision of the source, when it is not a tag.
  dir:
    description: The tree. Default is upgrades.
  package:
    description: 'A package to take the tree from: oci://HOST/PATH:TAG, or a file. Needs key or digest.'
  key:
    description: 'The public key that has to have signed the package: the key itself, or a file.'
  digest:
    description: The digest that the package has to have.
  registry:
    description: The registry to which images are moved. Default is the recorded one, else the one in step.yaml.
  plain-http:
    description: '"true" allows registries without TLS.'
  settings:
    description: The settings file, if not step.yaml in the tree.
  name:
    description: The component. Default is the name in step.yaml, else "default".
  namespace:
    description: The namespace of the record. Default is the one in step.yaml, else kube-system.
  cluster-name:
    description: A name for the cluster. Once recorded, every write must give the same.
  context:
    description: The kubeconfig's context.
  values:
    description: Files of values that override the tree's, one path a line.
  no-values:
    description: '"true" goes on without files of values that the last run had.'
  install:
    description: '"true" allows a first installation.'
  resume:
    description: '"true" lets prepare accept a partial upgrade to the same release.'
  skip:
    description: Ids of steps to leave out, one a line. Needs reason.
  reason:
    description: Why, for the history.
  keep:
    description: 'For a rollback: ids of migrations whose results the earlier version works with, one a line.'
  restored:
    description: '"true" is your word that the data is back as the earlier version had it. For a rollback, and for abort.'
  previous:
    description: 'For a rollback: the tree as it was at the earlier version, as a folder, a package or git:COMMIT.'
  previous-values:
    description: 'For a rollback: the files of values that the earlier version had, if the upgrade had others.'
  go-back:
    description: '"true" allows going back to a superseded revision. Needs reason.'
  force-conflicts:
    description: '"true" lets manifests take fields from other managers.'
  adopt:
    description: '"true" lets steps take whole objects over from kubectl and Helm, and drop the values that helm gave a release.'
  through:
    description: '"true" upgrades to every release of the tree on the way.'
  now:
    description: '"true" starts although the window is closed. Needs reason.'
  fleet-file:
    description: 'For the command fleet: the waves, if not fleet.yaml in the tree.'
  stop-after:
    description: The id of a step after which to stop, without recording the version.
  owed:
    description: '"true" makes undo leave alone what a planned stop has left in effect.'
  wait:
    description: How long to wait for the lock, other components, an approval or the window.
  lock-ttl:
    description: How long the lock outlives a silent runner. Default is 2m.
  rollback:
    description: '"true" makes plan show what a rollback would do, and test prove it.'
  diff:
    description: '"true" makes plan show what manifests, charts and actions would change.'
  show-secrets:
    description: '"true" makes that diff show Secrets and the values from the input "values". They are then in the job''s log.'
  all:
    description: '"true" makes status and check read every component.'
  stuck-for:
    description: Lets an open upgrade pass check until it has been stopped for this long.
  all-contexts:
    description: '"true" makes status and check read every context of the kubeconfig.'
  grace:
    description: How long a script has to stop. Above the default of 4s, a cancelled job may end before it has saved.
  state-file:
    description: Keeps the record in this file, to try a tree without a cluster.
  output:
    description: The format of results, text or json; for status also prometheus.
  log-format:
    description: The format of progress, text or json.
  kubeconfig:
    description: A kubeconfig's path in the checkout, or its content.

outputs:
  phase:
    description: unknown, current, preparing, prepared or partial. Empty if the record was not read.
  version:
    description: The applied version, or empty.
  failed-step:
    description: The step at which the open upgrade stopped, or empty.
  held:
    description: Why the open upgrade is held, beginning with approval, window or components; or empty.
  package:
    description: The package that the upgrade runs from, with its digest; or empty.
  exit-code:
    description: The command's exit code.

runs:
  using: docker
  image: Dockerfile
  entrypoint: /usr/local/bin/step-action
  # Inputs arrive as variables. As arguments they would be logged, and split again.
  args: [action]
