#!/bin/sh
# Blocks Welkin's ordinary deploys, and ties the prepared config to this cluster by a serial.
set -eu

# An earlier prepare's serial is kept, so that every workspace prepares the same config.
serial=$(kubectl -n kube-system get configmap welkin-apps-upgrade --ignore-not-found -o 'jsonpath={.data.timestamp}')
if [ -z "$serial" ]; then
  serial=$(date -u +%Y-%m-%dT%H:%M:%S+00:00)
  kubectl -n kube-system create configmap welkin-apps-upgrade \
    --from-literal "version=$CK8S_TARGET_VERSION" --from-literal "timestamp=$serial"
fi
serial=$serial yq -i '.global.ck8sConfigSerial = strenv(serial)' "$CK8S_CONFIG_PATH/$CK8S_CLUSTER-config.yaml"
