apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  generateName: rollback-
spec:
  pipelineRef: {name: step-rollback}
  taskRunTemplate: {serviceAccountName: step}
  # Both are needed to lift Tekton's default of 60 minutes.
  timeouts: {pipeline: "0", tasks: "0"}
  params:
    - {name: reason, value: checkout fails for half of the users}
    - {name: keep, value: migrate/20-index.sh}
    - {name: git-url, value: "https://git.example.com/platform.git"}
    - {name: git-revision, value: v1.1.0} # The commit that the upgrade ran from.
  workspaces: [{name: source, emptyDir: {}}]
