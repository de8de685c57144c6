#!/bin/sh
# Lets ordinary deploys run again.
exec kubectl -n kube-system delete configmap welkin-apps-upgrade --ignore-not-found
