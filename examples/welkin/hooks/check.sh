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

# setting PATH prints a value of this cluster's config. A later file wins.
setting() {
  value=
  for file in defaults/common "defaults/$CK8S_CLUSTER" common "$CK8S_CLUSTER"; do
    [ ! -e "$CK8S_CONFIG_PATH/$file-config.yaml" ] || found=$(yq "$1 // \"\"" "$CK8S_CONFIG_PATH/$file-config.yaml")
    value=${found:-$value}
  done
  echo "$value"
}

# A config at the version "any" is a developer's, which Welkin does not check either.
configured=$(setting .global.ck8sVersion)
[ "$configured" != any ] || exit 0

# The scripts deploy whatever is checked out, so that has to be a tag of the target, or the commit that the config names.
checkout=$(git -C "$STEP_RELEASE_DIR" describe --exact-match --tags 2>/dev/null || git -C "$STEP_RELEASE_DIR" rev-parse HEAD)
case $checkout in
"$STEP_TO_VERSION") ;;
"$CK8S_TARGET_VERSION".*) echo "warning: $checkout is checked out, but $STEP_TO_VERSION will be recorded; give --to $checkout" >&2 ;;
v[0-9]*.*) fail "$checkout is checked out, which is no release of $CK8S_TARGET_VERSION; check out the tag $STEP_TO_VERSION" ;;
"$configured") ;;
*) fail "commit $checkout is checked out, which is no tag of $CK8S_TARGET_VERSION, and the config is at $configured; check out the tag $STEP_TO_VERSION" ;;
esac

# Prepare ties the config to this cluster by a serial. A run that does not prepare has to have that very config.
[ "$STEP_WILL_PREPARE" = false ] || exit 0
if [ -z "$prepared" ]; then
  # The applied hook removes that ConfigMap just before the version is recorded, and a run may stop in between.
  applied=$(kubectl -n kube-system get configmap welkin-apps-meta --ignore-not-found -o 'jsonpath={.data.version}')
  [ "$applied" = "$CK8S_TARGET_VERSION" ] || fail "the ConfigMap welkin-apps-upgrade is gone, so the config cannot be checked against this cluster"
  exit 0
fi
theirs=$(kubectl -n kube-system get configmap welkin-apps-upgrade -o 'jsonpath={.data.timestamp}')
ours=$(setting .global.ck8sConfigSerial)
[ "$ours" = "$theirs" ] || fail "this config has the serial '$ours', but the cluster was prepared with the config of '$theirs'; check out that config"
