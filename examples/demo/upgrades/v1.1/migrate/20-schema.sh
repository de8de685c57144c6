#!/bin/sh
# Fails the first time, as a migration may when its database is briefly away. Under "step test" it does not.
if [ "$STEP_ATTEMPT" = 1 ] && [ -z "${STEP_TEST:-}" ]; then
  echo "the database is not reachable" >&2
  exit 7
fi
echo "migrating the schema"
