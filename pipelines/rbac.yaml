# Written by `make generate`, from internal/ci/catalog.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: step
---
# What records in this namespace need. "list" finds the other components.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: step-record
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: step-record
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: step-record}
subjects:
  - kind: ServiceAccount
    name: step
