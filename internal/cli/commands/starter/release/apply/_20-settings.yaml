# An example of a manifest. To make it a step, remove the "_" from its name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: default
data:
  version: ${upgrade.to}
  logLevel: ${values.logLevel}
