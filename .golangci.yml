version: "2"
run:
  build-tags: [e2e, soak, bench]
  timeout: 30m
  # Each checkout has its own cache.
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gochecknoinits, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    depguard:
      rules:
        no-fakes:
          deny:
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: tests use a real API server}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: tests use a real API server}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The record's JSON library has this option, which staticcheck does not know.
      - {linters: [staticcheck], text: "unknown `embed` tag option"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
