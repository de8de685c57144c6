apiVersion: v1
kind: Namespace
metadata:
  name: rotation
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: step-sync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: step-sync
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [step-workers]
    verbs: [get, update]
  # To see that an old version owns no claim, before it is deleted.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [rotation.example.com]
    resources: [machinetemplates, machinedeployments]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: step-sync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: step-sync}
subjects:
  - {kind: ServiceAccount, name: step-sync, namespace: rotation}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: step-sync
spec:
  schedule: "17 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: step-sync
          restartPolicy: Never
          containers:
            - name: sync
              image: localhost/step:dev
              args: [sync, --dir, /upgrades, --wait, 10m]
              volumeMounts:
                - {name: tree, mountPath: /upgrades}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: tree
              configMap:
                name: tree
                items:
                  - {key: step.yaml, path: step.yaml}
                  - {key: 10-template.yaml, path: v1.0/apply/10-template.yaml}
                  - {key: 20-deployment.yaml, path: v1.0/apply/20-deployment.yaml}
