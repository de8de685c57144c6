config: [../config.yaml]
