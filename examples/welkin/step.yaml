# Drives the migration/ folder of Welkin (compliantkubernetes-apps), one cluster at a time.
name: welkin
clusterName: ${CK8S_CLUSTER}
ignore: [00-template.sh]
args: {apply: [execute]}
env:
  CK8S_TARGET_VERSION: ${STEP_RELEASE}
  CK8S_STACK: ${STEP_RELEASE}/${STEP_STAGE}
  # Unset, the scripts change nothing and still exit 0.
  CK8S_DRY_RUN_INSTALL: "false"
configVersion:
  file: ${CK8S_CONFIG_PATH}/defaults/common-config.yaml
  path: global.ck8sVersion
config:
  - ${CK8S_CONFIG_PATH}/*-config.yaml
  - ${CK8S_CONFIG_PATH}/defaults/*-config.yaml
hooks:
  check: hooks/check.sh
  prepared: hooks/prepared.sh
  applied: hooks/applied.sh
  aborted: hooks/aborted.sh
  failed: hooks/failed.sh
test: {env: [CK8S_CLUSTER, CK8S_CONFIG_PATH]}
