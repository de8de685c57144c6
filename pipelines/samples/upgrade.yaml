apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  generateName: upgrade-
spec:
  pipelineRef: {name: step-upgrade}
  taskRunTemplate:
    serviceAccountName: step
    podTemplate:
      securityContext: {fsGroup: 65532} # Lets the Task's user write to the volume.
  # Both are needed to lift Tekton's default of 60 minutes.
  timeouts: {pipeline: "0", tasks: "0"}
  params:
    - {name: to, value: v1.1}
    - {name: git-url, value: "https://git.example.com/platform.git"}
    - {name: git-revision, value: v1.1.0}
  workspaces:
    # One volume for all tasks, so that migrate and apply see what prepare edited.
    - name: source
      volumeClaimTemplate:
        spec:
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 1Gi}}
