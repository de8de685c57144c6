name: bootstrap
