# Manifests and charts use these as ${values.logLevel}.
logLevel: info
