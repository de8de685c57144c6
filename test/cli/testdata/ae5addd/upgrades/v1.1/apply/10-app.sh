#!/bin/sh
# step: approve the backup can be restored
echo "$STEP_ID" >>trace
echo "backup: $STEP_OUT_BACKUP, rows: $STEP_OUT_ROWS"
while [ -e "hold-${STEP_ID##*/}" ]; do sleep 0.05; done
[ ! -e "fail-${STEP_ID##*/}" ]
