# Written by `make generate`, from internal/ci/catalog.
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: step
  labels:
    app.kubernetes.io/version: "0.1.0"
  annotations:
    tekton.dev/displayName: Checkpointed upgrade
    tekton.dev/categories: Deployment
    tekton.dev/tags: upgrade, migration, kubernetes
    tekton.dev/pipelines.minVersion: "1.9.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Runs one command of step, which records each finished script of an upgrade in the cluster.
    Running it again resumes where it stopped.
  workspaces:
    - name: source
      description: Holds the tree. It is the scripts' working directory.
    - name: kubeconfig
      description: Holds a kubeconfig, when the cluster to upgrade is not the one that runs Tekton.
      optional: true
      readOnly: true
  params:
    - name: command
      description: The command to run, such as upgrade, prepare, migrate, apply, plan, status, check, verify, undo, rollback, fleet or sync.
      default: upgrade
    - name: args
      description: The command's arguments and further flags, such as the version of baseline.
      type: array
      default: []
    - name: to
      description: The version to reach.
      default: ""
    - name: revision
      description: The revision of the source, when it is not a tag.
      default: ""
    - name: dir
      description: The tree, relative to the source.
      default: upgrades
    - name: package
      description: 'A package to take the tree from: oci://HOST/PATH:TAG, or a file. Needs key or digest.'
      default: ""
    - name: key
      description: 'The public key that has to have signed the package: the key itself, or a file.'
      default: ""
    - name: digest
      description: The digest that the package has to have.
      default: ""
    - name: registry
      description: The registry to which images are moved. Default is the recorded one, else the one in step.yaml.
      default: ""
    - name: plain-http
      description: '"true" allows registries without TLS.'
      default: ""
    - name: settings
      description: The settings file, if not step.yaml in the tree.
      default: ""
    - name: name
      description: The component. Default is the name in step.yaml, else "default".
      default: ""
    - name: namespace
      description: The namespace of the record. Default is the one in step.yaml, else kube-system.
      default: ""
    - name: cluster-name
      description: A name for the cluster. Once recorded, every write must give the same.
      default: ""
    - name: context
      description: The kubeconfig's context.
      default: ""
    - name: need-context
      description: '"true" fails the task if context is empty, instead of using the kubeconfig''s current one.'
      default: ""
    - name: values
      description: Files of values that override the tree's, one path a line.
      default: ""
    - name: no-values
      description: '"true" goes on without files of values that the last run had.'
      default: ""
    - name: install
      description: '"true" allows a first installation.'
      default: ""
    - name: resume
      description: '"true" lets prepare accept a partial upgrade to the same release.'
      default: ""
    - name: skip
      description: Ids of steps to leave out, one a line. Needs reason.
      default: ""
    - name: reason
      description: Why, for the history.
      default: ""
    - name: keep
      description: 'For a rollback: ids of migrations whose results the earlier version works with, one a line.'
      default: ""
    - name: restored
      description: '"true" is your word that the data is back as the earlier version had it. For a rollback, and for abort.'
      default: ""
    - name: previous
      description: 'For a rollback: the tree as it was at the earlier version, as a folder, a package or git:COMMIT.'
      default: ""
    - name: previous-values
      description: 'For a rollback: the files of values that the earlier version had, if the upgrade had others.'
      default: ""
    - name: go-back
      description: '"true" allows going back to a superseded revision. Needs reason.'
      default: ""
    - name: force-conflicts
      description: '"true" lets manifests take fields from other managers.'
      default: ""
    - name: adopt
      description: '"true" lets steps take whole objects over from kubectl and Helm, and drop the values that helm gave a release.'
      default: ""
    - name: through
      description: '"true" upgrades to every release of the tree on the way.'
      default: ""
    - name: now
      description: '"true" starts although the window is closed. Needs reason.'
      default: ""
    - name: fleet-file
      description: 'For the command fleet: the waves, if not fleet.yaml in the tree.'
      default: ""
    - name: stop-after
      description: The id of a step after which to stop, without recording the version.
      default: ""
    - name: owed
      description: '"true" makes undo leave alone what a planned stop has left in effect.'
      default: ""
    - name: wait
      description: How long to wait for the lock, other components, an approval or the window. Keep it above lock-ttl plus 30s, so that a retry outlasts a dead pod's lock.
      default: 5m
    - name: lock-ttl
      description: How long the lock outlives a silent runner. Default is 2m.
      default: ""
    - name: at-once
      description: How many tasks of one PipelineRun may run upgrade, prepare, migrate, apply or fleet member at the same time. Default is no cap.
      default: ""
    - name: stuck-for
      description: Lets an open upgrade pass check until it has been stopped for this long.
      default: ""
    - name: all-contexts
      description: '"true" makes status and check read every context of the kubeconfig.'
      default: ""
    - name: kubeconfig
      description: The file's name in the kubeconfig workspace.
      default: kubeconfig
    - name: image
      description: An image built from step's Dockerfile.
      default: localhost/step:dev
    - name: toolbox
      description: The image in which the scripts run, if they need other tools than image has. It need not contain step.
      default: ""
    - name: git-url
      description: A repository to clone into the source workspace first.
      default: ""
    - name: git-revision
      description: The commit, tag or branch to clone. Default is revision, else HEAD.
      default: ""
    - name: git-depth
      description: How many commits to clone. Default is all, so that git describe works.
      default: ""
    - name: git-submodules
      description: '"false" leaves the submodules out, and "true" needs them all. By default, only those of the tree are needed.'
      default: ""
  results:
    - name: phase
      description: unknown, current, preparing, prepared or partial. Empty if the record was not read.
    - name: version
      description: The applied version, or empty.
    - name: failed-step
      description: The step at which the open upgrade stopped, or empty.
    - name: held
      description: Why the open upgrade is held, beginning with approval, window or components; or empty.
    - name: package
      description: The package that the upgrade runs from, with its digest; or empty.
  volumes:
    - name: step-bin
      emptyDir: {}
  # No step has a timeout, which Tekton enforces with SIGKILL. Steps of the tree have their own.
  stepTemplate:
    image: $(params.image) # For the last step, if toolbox is empty.
    env:
      - {name: HOME, value: /tekton/home}
      - {name: TMPDIR, value: /tekton/home} # An image need not have a writable /tmp.
      - {name: STEP_TEKTON_CLONE_FAILED, value: /step/bin/clone-failed}
      - name: STEP_TEKTON_MEMBER_OF
        valueFrom: {fieldRef: {fieldPath: "metadata.labels['tekton.dev/memberOf']"}}
    volumeMounts:
      - {name: step-bin, mountPath: /step/bin}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  # No step has a workingDir, for which Tekton would add an init container. step changes folder itself.
  # Each container costs about a second, so the first both brings the binary and clones.
  steps:
    - name: clone
      image: $(params.image)
      command: [/usr/local/bin/step, --image-must-be-as-new-as-task=2, clone]
      env:
        - {name: STEP_TEKTON_SOURCE, value: $(workspaces.source.path)}
        - {name: STEP_TEKTON_BINARY, value: /step/bin/step}
        - {name: STEP_TEKTON_TOOLBOX, value: $(params.toolbox)}
        - {name: STEP_GIT_URL, value: $(params.git-url)}
        - {name: STEP_GIT_REVISION, value: $(params.git-revision)}
        - {name: STEP_GIT_DEPTH, value: $(params.git-depth)}
        - {name: STEP_GIT_SUBMODULES, value: $(params.git-submodules)}
        - {name: STEP_REVISION, value: $(params.revision)}
        - {name: STEP_DIR, value: $(params.dir)}
        - {name: STEP_TEKTON_COMMAND, value: $(params.command)}
        - name: STEP_TEKTON_RUN_UID
          valueFrom: {fieldRef: {fieldPath: "metadata.labels['tekton.dev/pipelineRunUID']"}}
        # If this step fails, the next one does not run to write them.
        - {name: STEP_TEKTON_RESULT_PHASE, value: $(results.phase.path)}
        - {name: STEP_TEKTON_RESULT_VERSION, value: $(results.version.path)}
        - {name: STEP_TEKTON_RESULT_FAILED_STEP, value: $(results.failed-step.path)}
        - {name: STEP_TEKTON_RESULT_HELD, value: $(results.held.path)}
        - {name: STEP_TEKTON_RESULT_PACKAGE, value: $(results.package.path)}
    - name: run
      image: $(params.toolbox)
      command: [/step/bin/step, --image-must-be-as-new-as-task=2]
      args: ["$(params.command)", "$(params.args[*])"]
      env:
        - {name: STEP_TEKTON_SOURCE, value: $(workspaces.source.path)}
        - {name: STEP_TO, value: $(params.to)}
        - {name: STEP_REVISION, value: $(params.revision)}
        - {name: STEP_DIR, value: $(params.dir)}
        - {name: STEP_PACKAGE, value: $(params.package)}
        - {name: STEP_KEY, value: $(params.key)}
        - {name: STEP_DIGEST, value: $(params.digest)}
        - {name: STEP_REGISTRY, value: $(params.registry)}
        - {name: STEP_PLAIN_HTTP, value: $(params.plain-http)}
        - {name: STEP_SETTINGS, value: $(params.settings)}
        - {name: STEP_NAME, value: $(params.name)}
        - {name: STEP_NAMESPACE, value: $(params.namespace)}
        - {name: STEP_CLUSTER_NAME, value: $(params.cluster-name)}
        - {name: STEP_CONTEXT, value: $(params.context)}
        - {name: STEP_VALUES, value: $(params.values)}
        - {name: STEP_NO_VALUES, value: $(params.no-values)}
        - {name: STEP_INSTALL, value: $(params.install)}
        - {name: STEP_RESUME, value: $(params.resume)}
        - {name: STEP_SKIP, value: $(params.skip)}
        - {name: STEP_REASON, value: $(params.reason)}
        - {name: STEP_KEEP, value: $(params.keep)}
        - {name: STEP_RESTORED, value: $(params.restored)}
        - {name: STEP_PREVIOUS, value: $(params.previous)}
        - {name: STEP_PREVIOUS_VALUES, value: $(params.previous-values)}
        - {name: STEP_GO_BACK, value: $(params.go-back)}
        - {name: STEP_FORCE_CONFLICTS, value: $(params.force-conflicts)}
        - {name: STEP_ADOPT, value: $(params.adopt)}
        - {name: STEP_THROUGH, value: $(params.through)}
        - {name: STEP_NOW, value: $(params.now)}
        - {name: STEP_FLEET_FILE, value: $(params.fleet-file)}
        - {name: STEP_STOP_AFTER, value: $(params.stop-after)}
        - {name: STEP_OWED, value: $(params.owed)}
        - {name: STEP_WAIT, value: $(params.wait)}
        - {name: STEP_LOCK_TTL, value: $(params.lock-ttl)}
        - {name: STEP_STUCK_FOR, value: $(params.stuck-for)}
        - {name: STEP_ALL_CONTEXTS, value: $(params.all-contexts)}
        # Tekton kills a cancelled pod 30 s after its SIGTERM.
        - {name: STEP_GRACE, value: 20s}
        - {name: STEP_TEKTON_KUBECONFIG_DIR, value: $(workspaces.kubeconfig.path)}
        - {name: STEP_TEKTON_KUBECONFIG_FILE, value: $(params.kubeconfig)}
        - {name: STEP_TEKTON_NEED_CONTEXT, value: $(params.need-context)}
        - {name: STEP_TEKTON_AT_ONCE, value: $(params.at-once)}
        - name: STEP_TEKTON_POD
          valueFrom: {fieldRef: {fieldPath: "metadata.name"}}
        - name: STEP_TEKTON_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: "metadata.namespace"}}
        - name: STEP_TEKTON_PIPELINE_RUN
          valueFrom: {fieldRef: {fieldPath: "metadata.labels['tekton.dev/pipelineRun']"}}
        - name: STEP_TEKTON_ASKED_BY
          valueFrom: {fieldRef: {fieldPath: "metadata.annotations['step.upgrade/asked-by']"}}
        - name: STEP_TEKTON_SENDER
          valueFrom: {fieldRef: {fieldPath: "metadata.annotations['pipelinesascode.tekton.dev/sender']"}}
        - name: STEP_TEKTON_TASK_RUN
          valueFrom: {fieldRef: {fieldPath: "metadata.labels['tekton.dev/taskRun']"}}
        - {name: STEP_TEKTON_RESULT_PHASE, value: $(results.phase.path)}
        - {name: STEP_TEKTON_RESULT_VERSION, value: $(results.version.path)}
        - {name: STEP_TEKTON_RESULT_FAILED_STEP, value: $(results.failed-step.path)}
        - {name: STEP_TEKTON_RESULT_HELD, value: $(results.held.path)}
        - {name: STEP_TEKTON_RESULT_PACKAGE, value: $(results.package.path)}
