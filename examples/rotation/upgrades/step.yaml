name: workers
namespace: rotation
manifestNamespace: rotation
references:
  - {kind: MachineDeployment, path: spec.template.spec.infrastructureRef.name, to: MachineTemplate}
test: {before: ../setup/crds.yaml}
