#!/bin/sh
echo "$STEP_ID" >>trace
echo "prepared: true" >config.yaml
echo backup=nightly >>"$STEP_OUTPUT_FILE"
while [ -e "hold-${STEP_ID##*/}" ]; do sleep 0.05; done
[ ! -e "fail-${STEP_ID##*/}" ]
