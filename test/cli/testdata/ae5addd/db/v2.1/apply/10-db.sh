#!/bin/sh
echo "$STEP_ID" >>trace
while [ -e "hold-${STEP_ID##*/}" ]; do sleep 0.05; done
[ ! -e "fail-${STEP_ID##*/}" ]
