namespace: rotation
resources:
  - setup/crds.yaml
  - setup/cronjob.yaml
configMapGenerator:
  - name: tree
    files:
      - upgrades/step.yaml
      - upgrades/v1.0/apply/10-template.yaml
      - upgrades/v1.0/apply/20-deployment.yaml
