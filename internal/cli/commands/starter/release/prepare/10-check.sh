#!/bin/sh
# Check here that the upgrade can go ahead. Do not change the cluster, as prepare may run many times.
set -eu
echo "checking the way to $STEP_TO_VERSION"
