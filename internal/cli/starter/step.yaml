# Settings of this tree. Every key is optional.
name: {{name}}
strict: true                  # refuse a run that preflight has doubts about
# namespace: kube-system      # where the record is kept
# defaults: {timeout: 30m}
