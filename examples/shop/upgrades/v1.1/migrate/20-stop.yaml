apiVersion: step.upgrade/v1
kind: Scale
objects: [{kind: Deployment, name: web}]
replicas: 0
