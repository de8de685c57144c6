# Puts the tree in a ConfigMap. A key cannot hold a slash, so pipelinerun.yaml maps each back to its path.
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: demo-tree
    files:
      - settings=upgrades/step.yaml
      - check=upgrades/v1.1/prepare/10-check.sh
      - backup=upgrades/v1.1/migrate/10-backup.sh
      - schema=upgrades/v1.1/migrate/20-schema.sh
      - app=upgrades/v1.1/apply/10-app.sh
