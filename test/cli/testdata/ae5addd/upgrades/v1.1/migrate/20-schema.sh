#!/bin/sh
# step: inputs ../schema.sql
# step: values db
echo "$STEP_ID" >>trace
echo rows=12 >>"$STEP_OUTPUT_FILE"
while [ -e "hold-${STEP_ID##*/}" ]; do sleep 0.05; done
[ ! -e "fail-${STEP_ID##*/}" ]
