# step: rollback _30-euros.yaml
apiVersion: batch/v1
kind: Job
metadata: {name: cents}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: convert
          image: docker.io/library/busybox:1.37
          command: [sh, -ec]
          args:
            - |
              cd /data
              if grep -vE '^[0-9]+,[0-9]+[.][0-9]{2}$' orders.csv; then
                echo "the orders above have no price" && exit 1
              fi
              tr -d . <orders.csv >next && mv next orders-in-cents.csv
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
