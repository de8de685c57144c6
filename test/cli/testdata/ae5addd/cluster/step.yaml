manifestNamespace: shop
values: [values.yaml]
prune: true
