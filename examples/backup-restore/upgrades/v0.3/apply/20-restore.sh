#!/bin/sh
# step: if-ran migrate/10-backup.sh
# step: once
set -eu
echo "stopping the controller, restoring $STEP_OUT_BACKUP, and starting it again"
