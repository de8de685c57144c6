clusterName: eu-1
config: [../config.yaml]
values: [values.yaml]
window: ${values.window}
keepLog: 5
