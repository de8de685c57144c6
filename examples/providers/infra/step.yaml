name: infra
