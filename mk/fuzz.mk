# make fuzz [FUZZTIME=10m]   run each fuzz target in the tree for that long
# make fuzz FUZZ=Apply       only those whose names match
#
# Go saves a failing input under the package's testdata/fuzz, where `make test` replays it.

FUZZTIME ?= 30s
FUZZ ?= .

.PHONY: fuzz

fuzz:
	@GO='$(GO)' GO_FLAGS='$(GO_FLAGS)' scripts/fuzz '$(FUZZTIME)' '$(value FUZZ)'
