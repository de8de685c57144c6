# The build stage runs on the builder's own architecture and cross-compiles.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY internal internal
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
      -ldflags "-s -w -X main.version=$VERSION" -o /step ./cmd/step

FROM docker.io/library/debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash ca-certificates curl git jq kubectl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /step /usr/local/bin/step
# There is no USER: a GitHub container action has to run as root. The Tekton Task sets its own.
ENTRYPOINT ["/usr/local/bin/step"]
