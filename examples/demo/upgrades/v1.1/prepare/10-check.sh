#!/bin/sh
echo "there is room for $STEP_TO_VERSION"
