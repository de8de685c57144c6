resources:
  - ../tasks
  - ../stepactions
  - step-upgrade.yaml
  - step-fleet.yaml
  - rbac.yaml
configurations:
  - images.yaml
