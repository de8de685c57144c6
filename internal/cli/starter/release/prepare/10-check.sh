#!/bin/sh
# Checks, and edits to local config. Runs again freely, so leave the cluster alone here.
set -eu
echo "checking the way to $STEP_TO_VERSION"
