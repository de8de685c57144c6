# Written by `make generate`, from internal/ci/catalog.
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: step-fleet
  labels:
    app.kubernetes.io/version: "0.1.0"
  annotations:
    tekton.dev/displayName: Checkpointed upgrade of a fleet
    tekton.dev/categories: Deployment
    tekton.dev/tags: upgrade, migration, kubernetes
    tekton.dev/pipelines.minVersion: "1.9.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Upgrades the canary clusters, and if they all succeed, the rest. Each cluster has one task, so
    one failure strands no other. A new run runs steps only on the clusters that are unfinished.
  workspaces:
    - name: source
      description: Holds the tree. All clusters' tasks mount it at once.
    - name: kubeconfig
      description: Holds a kubeconfig with a context for each cluster.
  params:
    - name: canaries
      description: The contexts to upgrade first. There must be at least one.
      type: array
    - name: contexts
      description: The contexts to upgrade after the canaries. There must be at least one.
      type: array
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
    - name: at-once
      description: How many clusters may be upgraded at the same time. Default is all. Needs the rights of step generate tekton --allow-at-once.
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
    - {name: failed-step, value: $(finally.status.results.failed-step)}
    - {name: held, value: $(finally.status.results.held)}
    - {name: package, value: $(finally.status.results.package)}
  tasks:
    - name: canaries
      displayName: canary $(params.context)
      # Without canaries, Tekton would skip every task and report success. This is always true, but its index makes such a run fail.
      when:
        - {input: "$(params.canaries[0])", operator: in, values: ["$(params.canaries[0])"]}
      matrix:
        params:
          - {name: context, value: "$(params.canaries[*])"}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: upgrade}
        - {name: need-context, value: "true"}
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
        - {name: at-once, value: $(params.at-once)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
    - name: rest
      displayName: upgrade $(params.context)
      runAfter: [canaries]
      # With an empty list, Tekton would start no task and never end the run. This is always true, but its index makes such a run fail.
      when:
        - {input: "$(params.contexts[0])", operator: in, values: ["$(params.contexts[0])"]}
      matrix:
        params:
          - {name: context, value: "$(params.contexts[*])"}
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: upgrade}
        - {name: need-context, value: "true"}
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
        - {name: at-once, value: $(params.at-once)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
  finally:
    - name: undo-canaries
      displayName: undo $(params.context)
      matrix:
        params:
          - {name: context, value: "$(params.canaries[*])"}
      # $(tasks.status) would not do: it is Completed after a graceful stop, or once timeouts.tasks has passed.
      when:
        - {input: $(tasks.canaries.status), operator: notin, values: [Succeeded]}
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
        - {name: at-once, value: $(params.at-once)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
        - {name: need-context, value: "true"}
    - name: undo-rest
      displayName: undo $(params.context)
      matrix:
        params:
          - {name: context, value: "$(params.contexts[*])"}
      # $(tasks.status) would not do: it is Completed after a graceful stop, or once timeouts.tasks has passed.
      when:
        - {input: $(tasks.rest.status), operator: notin, values: [Succeeded]}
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
        - {name: at-once, value: $(params.at-once)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
        - {name: need-context, value: "true"}
    - name: status
      taskRef: {name: step}
      timeout: "0" # The run's own timeouts apply. Before v1.11, each task would also end after 60 minutes.
      workspaces:
        - {name: source, workspace: source}
        - {name: kubeconfig, workspace: kubeconfig}
      params:
        - {name: command, value: status}
        - {name: all-contexts, value: "true"}
        - {name: revision, value: $(params.revision)}
        - {name: dir, value: $(params.dir)}
        - {name: package, value: $(params.package)}
        - {name: key, value: $(params.key)}
        - {name: digest, value: $(params.digest)}
        - {name: plain-http, value: $(params.plain-http)}
        - {name: settings, value: $(params.settings)}
        - {name: name, value: $(params.name)}
        - {name: namespace, value: $(params.namespace)}
        - {name: values, value: $(params.values)}
        - {name: kubeconfig, value: $(params.kubeconfig)}
        - {name: image, value: $(params.image)}
        - {name: toolbox, value: $(params.toolbox)}
        - {name: git-url, value: $(params.git-url)}
        - {name: git-revision, value: $(params.git-revision)}
        - {name: git-depth, value: $(params.git-depth)}
        - {name: git-submodules, value: $(params.git-submodules)}
