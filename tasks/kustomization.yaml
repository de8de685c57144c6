resources:
  - step/step.yaml
