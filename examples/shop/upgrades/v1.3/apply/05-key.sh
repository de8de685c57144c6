#!/bin/sh
set -eu
found=$(kubectl -n shop get secret key --ignore-not-found -o name)
[ -z "$found" ] || exit 0
kubectl -n shop create secret generic key --from-literal key="$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"
