#!/bin/sh
# step: every-upgrade
set -eu
[ -z "${STEP_TEST:-}" ] || exit 0 # The cluster of "step test" has no pods.
backup=backups/$STEP_CLUSTER-before-$STEP_TO_VERSION-$(date +%s).tar
mkdir -p backups
kubectl -n shop exec deployment/web -- tar -c -C /data . >"$backup.part"
mv "$backup.part" "$backup"
echo "backup=$backup" >>"$STEP_OUTPUT_FILE"
