name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-latest
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - run: make test
      - run: make dist
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image
        run: >-
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg "VERSION=$VERSION"
          --tag "ghcr.io/${GITHUB_REPOSITORY,,}:$VERSION" --push .
      - name: Publish the archives
        run: gh release create "$VERSION" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
