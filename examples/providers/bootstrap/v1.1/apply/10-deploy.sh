#!/bin/sh
echo "deploying bootstrap $STEP_TO_VERSION"
