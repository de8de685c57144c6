# What .ci/run does before the tests, in two lanes, so that one compiles while the other waits for downloads:
#
#   build                   -> lint -> race
#   programs -> lab-fetch   -> lab-prepare
#
# If one fails, make waits for the other, so no process is left.
include Makefile

.DEFAULT_GOAL := prepare
.PHONY: prepare programs lab-fetch lab-prepare

prepare: race lab-prepare

# Two commands that start with an empty build cache would both compile the packages that they share.
linters lab-prepare: build

linters: programs
race: lint

programs:
	hack/linters
	hack/envtest-assets
	hack/helm-programs
	hack/oci-programs
	hack/promtool
	hack/yq

# Neither micromamba nor apt-get may run twice at once.
lab-fetch: programs
	hack/lab/lab fetch

lab-prepare: lab-fetch
	hack/lab/lab prepare
