#!/bin/sh
# step: from v0.2
set -eu
name="before-$STEP_TO_VERSION-$(date -u +%Y%m%d%H%M%S)"
echo "backing up to $name"
echo "backup=$name" >>"$STEP_OUTPUT_FILE"
