apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  generateName: fleet-
spec:
  pipelineRef: {name: step-fleet}
  taskRunTemplate: {serviceAccountName: step}
  # Both are needed to lift Tekton's default of 60 minutes.
  timeouts: {pipeline: "0", tasks: "0"}
  params:
    - {name: to, value: v1.1}
    - {name: canaries, value: [staging]}
    - {name: contexts, value: [eu-1, eu-2, us-1]}
    - {name: git-url, value: "https://git.example.com/platform.git"}
    - {name: git-revision, value: v1.1.0}
  workspaces:
    - {name: source, emptyDir: {}} # Each cluster's task clones for itself.
    - name: kubeconfig
      secret: {secretName: fleet-kubeconfig}
