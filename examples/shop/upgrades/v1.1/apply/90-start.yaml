# step: undoes migrate/20-stop.yaml
apiVersion: step.upgrade/v1
kind: Scale
objects: [{kind: Deployment, name: web}]
replicas: previous
