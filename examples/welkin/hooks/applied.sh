#!/bin/sh
# Tells Welkin's other commands the new version, and lets ordinary deploys run again.
set -eu
meta=$(kubectl -n kube-system create configmap welkin-apps-meta --from-literal "version=$CK8S_TARGET_VERSION" --dry-run=client -o yaml)
echo "$meta" | kubectl -n kube-system apply --server-side --force-conflicts -f -
kubectl -n kube-system delete configmap welkin-apps-upgrade --ignore-not-found
