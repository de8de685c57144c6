%YAML 1.2
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations: {step.upgrade/versioned: "true"}
data:
  level: at ${values.level}
...
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-reader}
