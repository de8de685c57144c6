# kubectl supports a cluster of its own minor version, of the one before, and of the one after.
ARG KUBECTL_IMAGE=registry.k8s.io/kubectl:v1.34.1
FROM $KUBECTL_IMAGE AS kubectl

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
    && apt-get install -y --no-install-recommends bash ca-certificates curl git jq openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s step /usr/local/bin/step-action \
    && echo 'step:x:65532:65532::/tekton/home:/usr/sbin/nologin' >>/etc/passwd # ssh needs the Task's user to exist.
COPY --from=kubectl /bin/kubectl /usr/local/bin/kubectl
COPY --from=build /step /usr/local/bin/step
# There is no USER: a GitHub container action has to run as root. The Tekton Task sets its own.
ENTRYPOINT ["/usr/local/bin/step"]
