name: ci
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint
      - run: make demo
      - run: make test RACE=1
      - run: go test -trimpath -race -timeout 30m ./internal/...

  e2e:
    runs-on: ubuntu-latest
    # The lab needs Debian and root, and makes namespaces and overlay mounts of its own.
    container:
      image: golang:1.26-bookworm
      options: --privileged --volume /var/tmp
    steps:
      - uses: actions/checkout@v5
      - run: git config --global safe.directory "$PWD" && apt-get update && apt-get install -y bzip2
      - uses: mamba-org/setup-micromamba@v2
      - run: hack/lab/lab e2e
