apiVersion: step.upgrade/v1
kind: Helm
release: shop
chart: ../../chart
values:
  version: ${upgrade.to}
  banner: ${values.banner}
  storage: ${values.storage}
