#!/bin/sh
# Stops a run that Welkin's scripts, or its other commands, would misread.
set -eu
fail() { echo "$*" >&2; exit 1; }

case $CK8S_CLUSTER in sc | wc) ;; *) fail "CK8S_CLUSTER must be sc or wc: each cluster has its own record" ;; esac
case $CK8S_CONFIG_PATH in /*) ;; *) fail "CK8S_CONFIG_PATH must be an absolute path" ;; esac
command -v yq >/dev/null || fail "yq is not installed"

prepared=$(kubectl -n kube-system get configmap welkin-apps-upgrade --ignore-not-found -o 'jsonpath={.data.version}')
[ "${prepared:-$CK8S_TARGET_VERSION}" = "$CK8S_TARGET_VERSION" ] ||
  fail "Welkin's own runner has prepared $prepared on this cluster; finish or unlock that upgrade first"
