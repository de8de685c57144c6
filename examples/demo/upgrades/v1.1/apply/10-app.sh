#!/bin/sh
echo "deploying $STEP_TO_VERSION"
