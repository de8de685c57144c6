#!/bin/sh
echo "deploying infra $STEP_TO_VERSION"
