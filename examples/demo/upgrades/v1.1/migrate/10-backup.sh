#!/bin/sh
echo "backing up $STEP_FROM_VERSION"
