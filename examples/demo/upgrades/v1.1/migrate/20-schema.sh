#!/bin/sh
# Fails the first time, as a migration may when its database is briefly away.
if [ "$STEP_ATTEMPT" = 1 ]; then
  echo "the database is not reachable" >&2
  exit 7
fi
echo "migrating the schema"
