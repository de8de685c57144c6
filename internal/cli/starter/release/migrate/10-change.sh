#!/bin/sh
# A one-time change. Once it is recorded as done, it does not run again.
# step: timeout 10m
set -eu
echo "migrating from $STEP_FROM_VERSION"
