#!/bin/sh
# Welkin calls a failed apply script again with "rollback". The step stays failed either way.
[ "$STEP_STAGE" != apply ] || exec "$STEP_FILE" rollback
