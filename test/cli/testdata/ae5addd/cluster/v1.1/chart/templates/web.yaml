apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  host: {{ .Values.host }}
