apiVersion: batch/v1
kind: Job
metadata: {name: euros}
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
              [ -e orders-in-cents.csv ] || exit 0
              sed 's/..$/.&/' orders-in-cents.csv | sort -u - orders.csv >next
              mv next orders.csv && rm orders-in-cents.csv
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
