apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  generateName: upgrade-
spec:
  serviceAccountName: step
  timeout: "0" # Lifts Tekton's default of 60 minutes.
  workspaces:
    - name: source
      persistentVolumeClaim: {claimName: platform}
  taskSpec:
    workspaces:
      - name: source
    results:
      - {name: version, value: $(steps.upgrade.results.version)}
    steps:
      - name: upgrade
        ref: {name: step}
        params:
          - {name: source, value: $(workspaces.source.path)}
          - {name: to, value: v1.1}
