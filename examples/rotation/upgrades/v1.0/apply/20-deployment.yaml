apiVersion: rotation.example.com/v1
kind: MachineDeployment
metadata:
  name: workers
spec:
  replicas: 3
  template:
    spec:
      infrastructureRef: {kind: MachineTemplate, name: workers}
