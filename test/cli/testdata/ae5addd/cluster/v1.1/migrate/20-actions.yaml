apiVersion: step.upgrade/v1
kind: Patch
objects: &old [{kind: ConfigMap, name: old}]
patch: {data: {host: "${values.host}"}}
---
apiVersion: step.upgrade/v1
kind: Patch
objects: [{kind: ConfigMap, name: late}]
patch: {data: {seen: "yes"}}
---
apiVersion: step.upgrade/v1
kind: Delete
objects: *old
