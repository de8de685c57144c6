#!/bin/sh
# A one-time change. Once it is recorded as done, it does not run again.
# But after a crash it starts again from the top, so look at what is there before you change it.
# The command "test" checks that for you.
# step: timeout 10m
set -eu
echo "migrating from $STEP_FROM_VERSION"
