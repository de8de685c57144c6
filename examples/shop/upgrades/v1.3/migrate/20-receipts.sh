#!/bin/sh
# step: rollback keep
set -eu
[ -z "${STEP_TEST:-}" ] || exit 0 # The cluster of "step test" has no pods.
kubectl -n shop exec deployment/web -- mkdir -p /data/receipts
