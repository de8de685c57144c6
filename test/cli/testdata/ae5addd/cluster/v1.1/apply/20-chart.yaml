apiVersion: step.upgrade/v1
kind: Helm
release: web
chart: ../chart
valuesFiles: [../web.yaml]
values: {tls: "${values.tls}"}
