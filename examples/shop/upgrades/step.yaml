name: shop
namespace: shop           # where the record is kept
manifestNamespace: shop   # where objects go
values: [values.yaml, "clusters/${STEP_CLUSTER}.yaml"]
strict: true
prune: true
keepLog: 40
