# This is never sent to a cluster; images.yaml says what it is for. Its kind is one to whose name kustomize adds no prefix.
apiVersion: apiregistration.k8s.io/v0
kind: APIService
metadata:
  name: localhost/step:dev
  annotations: {config.kubernetes.io/local-config: "true"}
