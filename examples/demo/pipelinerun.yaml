apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: demo
spec:
  pipelineRef: {name: step-upgrade}
  taskRunTemplate: {serviceAccountName: step}
  # Both are needed to lift Tekton's default of 60 minutes.
  timeouts: {pipeline: "0", tasks: "0"}
  params:
    - {name: to, value: v1.1}
    - {name: namespace, value: step-demo}
  workspaces:
    - name: source
      configMap:
        name: demo-tree
        items:
          - {key: settings, path: upgrades/step.yaml}
          - {key: check, path: upgrades/v1.1/prepare/10-check.sh}
          - {key: backup, path: upgrades/v1.1/migrate/10-backup.sh}
          - {key: schema, path: upgrades/v1.1/migrate/20-schema.sh}
          - {key: app, path: upgrades/v1.1/apply/10-app.sh}
