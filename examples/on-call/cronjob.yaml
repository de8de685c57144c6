# Fails if any component of any cluster has no version, cannot be read, or has an upgrade that stopped an hour ago.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: step-check
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: check
              image: localhost/step:dev
              args: [check, --all, --all-contexts, --stuck-for, 1h, --kubeconfig, /fleet/kubeconfig]
              volumeMounts:
                - {name: fleet, mountPath: /fleet, readOnly: true}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: fleet
              secret: {secretName: fleet}
