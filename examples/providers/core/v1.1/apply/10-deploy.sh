#!/bin/sh
echo "deploying core $STEP_TO_VERSION"
