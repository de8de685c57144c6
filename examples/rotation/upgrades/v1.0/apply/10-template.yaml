# The template looks up the newest image, so a new version of it is worth making even though its text stays the same.
apiVersion: rotation.example.com/v1
kind: MachineTemplate
metadata:
  name: workers
  annotations:
    step.upgrade/versioned: "true"
    step.upgrade/max-duration: 168h
    step.upgrade/num-versions: "2"
spec:
  imageLookup: ubuntu-24.04-*
