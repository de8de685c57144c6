resources:
  - ../tasks
  - ../stepactions
  - step-upgrade.yaml
  - step-fleet.yaml
  - step-rollback.yaml
  - rbac.yaml
  - default-image.yaml
patches:
  # Kustomize follows a change of name only if a patch has touched the resource before.
  - target: {version: v0, kind: APIService}
    patch: '[{"op": "test", "path": "/kind", "value": "APIService"}]'
configurations:
  - images.yaml
