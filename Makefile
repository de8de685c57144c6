VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMAGE ?= localhost/step:dev
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

# One set of flags everywhere lets builds, tests, linters and the image share one build cache.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
export CGO_ENABLED := 0

# The compiler, the linters and each short run of the binary take a quarter less time with fewer garbage collections.
# The benchmarks keep Go's default.
check test lint e2e soak: export GOGC ?= 400

stamp = -X main.version=$(VERSION)
with_binary = TEST_STEP_BINARY=$(CURDIR)/bin/step
with_servers = assets=$$(hack/envtest-assets) && KUBEBUILDER_ASSETS=$$assets $(with_binary)
with_linters = linters=$$(hack/linters) && export PATH="$$linters:$$PATH" &&

.PHONY: build install race demo check test lint linters e2e soak bench bench-pipeline image dist generate

build:
	go build -ldflags "$(stamp)" -o bin/step ./cmd/step

install:
	go install -ldflags "$(stamp)" ./cmd/step

# It compiles sooner without debug information, which the detector's reports do not use.
race:
	CGO_ENABLED=1 go build -race -gcflags all=-dwarf=false -ldflags "-w $(stamp)" -o bin/race/step ./cmd/step

demo: build
	@hack/demo

# With -short, a test that needs a server or a fetched program is skipped, and a property is tried on fewer cases.
# test/cli takes longest, so it starts first. golangci-lint has the checks of go vet too.
check: linters build
	$(with_binary) go test -vet=off -short -count=1 -parallel 4 ./test/cli ./test/project ./cmd/... ./internal/...

# The packages in test/ run one at a time, as several of them start an API server. Vetting is left to lint.
test: build $(if $(RACE),race)
	$(with_servers) go test -vet=off -count=1 ./cmd/... ./internal/...
	$(with_servers) $(if $(RACE),TEST_RACE_BINARY=$(CURDIR)/bin/race/step) go test -vet=off -count=1 -p 1 -parallel 4 -timeout 45m ./test/...

lint: linters
	go vet -tags e2e,soak,bench ./...

# Cached findings name the checkout that made them, so a shared cache fails once that checkout is gone.
linters: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
linters:
	$(with_linters) golangci-lint run
	$(with_linters) git ls-files -z | xargs -0 grep -lE -m1 '^#!.*[/ ](ba)?sh$$' | grep -vE '\.(go|md|txtar)$$' | xargs shellcheck
	$(with_linters) actionlint .github/workflows/*.yml examples/github/*.yml

# Needs Tekton, and IMAGE, in the cluster that KUBECONFIG names. hack/lab/lab e2e provides both. RUN chooses tests.
# A test mostly waits for pods to start, so more tests run at once than a small machine has cores.
e2e: build
	$(with_servers) TEST_IMAGE=$(IMAGE) go test -vet=off -tags e2e -count=1 -parallel 4 -timeout 45m -run '$(RUN)' -v ./test/e2e

soak: build
	$(with_servers) go test -tags soak -count=1 -timeout 45m -v ./test/soak
	$(with_servers) go test -tags soak -count=1 -parallel 4 -timeout 3h -run Generated -v ./test/apiserver

# The Pipeline's row comes last, as the lab would slow the others down. Both parts run, even if a row is not met.
bench: build
	$(with_servers) go test -tags bench -run '^$$' -bench . -benchtime 1x -timeout 60m -v ./test/bench; \
	  missed=$$?; hack/lab/lab bench && exit $$missed

# Needs what e2e needs.
bench-pipeline: build
	$(with_servers) TEST_IMAGE=$(IMAGE) go test -tags e2e -run '^$$' -bench . -benchtime 1x -timeout 30m -v ./test/e2e

image:
	docker build --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

dist:
	hack/dist $(VERSION) $(DIST) $(PLATFORMS)

# Rewrites the command reference, the JSON Schemas, the Tekton resources and action.yml from the code.
generate:
	TEST_UPDATE=1 go test -count=1 ./internal/ci/catalog ./internal/cli ./internal/steps ./test/cli -run Generated
