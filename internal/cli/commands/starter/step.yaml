# yaml-language-server: $schema=https://raw.githubusercontent.com/step-upgrade/step/main/schemas/step.schema.json
# Settings of this tree. Every key is optional.
name: {{name}}
strict: true               # refuse a run if preflight finds anything doubtful
prune: true                # delete the objects that a release no longer has
keepLog: 40                # keep a failed step's last lines, for "status --log"
defaults: {timeout: 30m}   # so that no step hangs for ever
values: [values.yaml]      # add "clusters/${STEP_CLUSTER}.yaml" for what differs between clusters
# namespace: kube-system   # where the record is kept
