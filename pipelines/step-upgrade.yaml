# Written by `make generate`, from internal/ci/catalog.
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: step-upgrade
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
    Runs prepare, migrate and apply, and prints the status. A new run resumes a failed one.
  workspaces:
    - name: source
      description: Holds the tree.
    - name: kubeconfig
      description: Holds a kubeconfig, when the cluster to upgrade is not the one that runs Tekton.
      optional: true
  params:
    - name: to
      description: The version to reach. It is needed unless a package gives it.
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
    - name: values
      description: Files of values that override the tree's, one path a line.
      default: ""
    - name: no-values
      description: '"true" goes on without files of values that the last run had.'
      default: ""
    - name: install
      description: '"true" allows a first installation.'
      default: ""
    - name: skip
      description: Ids of steps to leave out, one a line. Needs reason.
      default: ""
    - name: reason
      description: Why, for the history.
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
    - name: stop-after
      description: The id of a step after which to stop, without recording the version.
      default: ""
    - name: wait
      description: How long to wait for the lock, other components, an approval or the window. Keep it above lock-ttl plus 30s, so that a retry outlasts a dead pod's lock.
      default: 5m
    - name: lock-ttl
      description: How long the lock outlives a silent runner. Default is 2m.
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
    - name: prepare
      description: '"false" leaves prepare out, for teams that run it by hand and review its edits.'
      default: "true"
  results:
    - {name: phase, value: $(finally.status.results.phase)}
    - {name: version, value: $(finally.status.results.version)}
    - {name: failed-step, value: $(finally.status.results.failed-step)}
    - {name: held, value: $(finally.status.results.held)}
    - {name: package, value: $(finally.status.results.package)}
  tasks:
    - name: prepare
      when:
        - {input: $(params.prepare), operator: notin, values: ["false", "False", "FALSE"]}
        - {input: $(params.through), operator: notin, values: ["true", "True", "TRUE", "t", "T", "1"]}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: prepare}
        - {name: resume, value: "true"}
        - {name: to, value: $(params.to)}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: registry, value: $(params.registry)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: cluster-name, value: $(params.cluster-name)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: no-values, value: $(params.no-values)}
        - {name: install, value: $(params.install)}
        - {name: skip, value: $(params.skip)}
        - {name: reason, value: $(params.reason)}
        - {name: go-back, value: $(params.go-back)}
        - {name: force-conflicts, value: $(params.force-conflicts)}
        - {name: adopt, value: $(params.adopt)}
        - {name: through, value: $(params.through)}
        - {name: now, value: $(params.now)}
        - {name: stop-after, value: $(params.stop-after)}
        - {name: wait, value: $(params.wait)}
        - {name: lock-ttl, value: $(params.lock-ttl)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
    - name: migrate
      runAfter: [prepare]
      when:
        - {input: $(params.through), operator: notin, values: ["true", "True", "TRUE", "t", "T", "1"]}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: migrate}
        - {name: to, value: $(params.to)}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: registry, value: $(params.registry)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: cluster-name, value: $(params.cluster-name)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: no-values, value: $(params.no-values)}
        - {name: install, value: $(params.install)}
        - {name: skip, value: $(params.skip)}
        - {name: reason, value: $(params.reason)}
        - {name: go-back, value: $(params.go-back)}
        - {name: force-conflicts, value: $(params.force-conflicts)}
        - {name: adopt, value: $(params.adopt)}
        - {name: through, value: $(params.through)}
        - {name: now, value: $(params.now)}
        - {name: stop-after, value: $(params.stop-after)}
        - {name: wait, value: $(params.wait)}
        - {name: lock-ttl, value: $(params.lock-ttl)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
    - name: apply
      runAfter: [migrate]
      when:
        - {input: $(params.through), operator: notin, values: ["true", "True", "TRUE", "t", "T", "1"]}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: apply}
        - {name: to, value: $(params.to)}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: registry, value: $(params.registry)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: cluster-name, value: $(params.cluster-name)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: no-values, value: $(params.no-values)}
        - {name: install, value: $(params.install)}
        - {name: skip, value: $(params.skip)}
        - {name: reason, value: $(params.reason)}
        - {name: go-back, value: $(params.go-back)}
        - {name: force-conflicts, value: $(params.force-conflicts)}
        - {name: adopt, value: $(params.adopt)}
        - {name: through, value: $(params.through)}
        - {name: now, value: $(params.now)}
        - {name: stop-after, value: $(params.stop-after)}
        - {name: wait, value: $(params.wait)}
        - {name: lock-ttl, value: $(params.lock-ttl)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
    # A route has as many stages as its releases give it, so it is one task.
    - name: through
      when:
        - {input: $(params.through), operator: in, values: ["true", "True", "TRUE", "t", "T", "1"]}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: upgrade}
        - {name: to, value: $(params.to)}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: registry, value: $(params.registry)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: cluster-name, value: $(params.cluster-name)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: no-values, value: $(params.no-values)}
        - {name: install, value: $(params.install)}
        - {name: skip, value: $(params.skip)}
        - {name: reason, value: $(params.reason)}
        - {name: go-back, value: $(params.go-back)}
        - {name: force-conflicts, value: $(params.force-conflicts)}
        - {name: adopt, value: $(params.adopt)}
        - {name: through, value: $(params.through)}
        - {name: now, value: $(params.now)}
        - {name: stop-after, value: $(params.stop-after)}
        - {name: wait, value: $(params.wait)}
        - {name: lock-ttl, value: $(params.lock-ttl)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
  finally:
    - name: undo
      # $(tasks.status) would not do: it is Completed after a graceful stop, or once timeouts.tasks has passed.
      when:
        - {input: $(tasks.apply.status), operator: notin, values: [Succeeded]}
        - {input: $(tasks.through.status), operator: notin, values: [Succeeded]}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: undo}
        - {name: owed, value: "true"}
        - {name: to, value: $(params.to)}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: registry, value: $(params.registry)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: cluster-name, value: $(params.cluster-name)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: no-values, value: $(params.no-values)}
        - {name: install, value: $(params.install)}
        - {name: skip, value: $(params.skip)}
        - {name: reason, value: $(params.reason)}
        - {name: go-back, value: $(params.go-back)}
        - {name: force-conflicts, value: $(params.force-conflicts)}
        - {name: adopt, value: $(params.adopt)}
        - {name: through, value: $(params.through)}
        - {name: now, value: $(params.now)}
        - {name: stop-after, value: $(params.stop-after)}
        - {name: wait, value: $(params.wait)}
        - {name: lock-ttl, value: $(params.lock-ttl)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
    - name: status
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: status}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: context, value: $(params.context)}
        - {name: values, value: $(params.values)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
