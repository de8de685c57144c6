# Small stand-ins for Cluster API's kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinetemplates.rotation.example.com
spec:
  group: rotation.example.com
  names: {kind: MachineTemplate, plural: machinetemplates}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinedeployments.rotation.example.com
spec:
  group: rotation.example.com
  names: {kind: MachineDeployment, plural: machinedeployments}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
