#!/bin/sh
# Rolls the version out, and runs again for each patch.
# Prefer a manifest or a Helm step to a script: those wait until the objects are ready, and are safe to interrupt.
set -eu
echo "deploying $STEP_TO_VERSION"
