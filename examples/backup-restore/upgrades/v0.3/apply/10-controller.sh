#!/bin/sh
echo "deploying the controller at $STEP_TO_VERSION"
