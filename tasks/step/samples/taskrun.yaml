apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  generateName: upgrade-
spec:
  taskRef: {name: step}
  serviceAccountName: step
  timeout: "0" # Lifts Tekton's default of 60 minutes.
  params:
    - {name: to, value: v1.1}
    - {name: git-url, value: "https://git.example.com/platform.git"}
    - {name: git-revision, value: v1.1.0}
  workspaces:
    - {name: source, emptyDir: {}}
