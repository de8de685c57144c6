# Lets an overlay's "images" reach the default of each "image" param.
images:
  - {kind: Pipeline, path: spec/params/default}
  - {version: v0, kind: APIService, path: metadata/name}
# Kustomize cannot set images among defaults of which one is a list, as that of "args" is.
# So it renames default-image.yaml, and these follow that name.
nameReference:
  - kind: APIService
    version: v0
    fieldSpecs:
      - {kind: Task, path: spec/params/default}
      - {kind: StepAction, path: spec/params/default}
