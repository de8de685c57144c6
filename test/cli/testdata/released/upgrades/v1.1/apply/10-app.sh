#!/bin/sh
echo "$STEP_ID" >>trace
echo "backup: ${STEP_OUT_BACKUP:-none}"
while [ -e "hold-${STEP_ID##*/}" ]; do sleep 0.05; done
[ ! -e "fail-${STEP_ID##*/}" ]
