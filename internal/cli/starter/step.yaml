# Settings of this tree. Every key is optional.
name: {{name}}
# namespace: kube-system      # where the record is kept
# defaults: {timeout: 30m}
