# Lets an overlay's "images" reach the default of each "image" param.
images:
  - {kind: Task, path: spec/params/default}
  - {kind: StepAction, path: spec/params/default}
  - {kind: Pipeline, path: spec/params/default}
