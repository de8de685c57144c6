#!/bin/sh
# Rolls the version out, and runs again for each patch. A .yaml file here is applied instead.
set -eu
echo "deploying $STEP_TO_VERSION"
