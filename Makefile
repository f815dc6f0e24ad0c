export CGO_ENABLED := 0
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
BUILD_FLAGS := -trimpath -ldflags '-s -w -X github.com/anomalyd/anomalyd/internal/cli.version=$(VERSION)'

.PHONY: build test race lint generate help

build: ## build bin/anomalyd
	go build $(BUILD_FLAGS) -o bin/anomalyd ./cmd/anomalyd

test: ## run every test, installing Redis and the other real programs under .tools if need be
	go test ./...

race: ## run the tests under the race detector, which needs a C compiler
	CGO_ENABLED=1 go test -race -short ./cmd/... ./examples/... ./internal/...
	@# GOFLAGS reaches the build of the binary that these tests run.
	CGO_ENABLED=1 GOFLAGS="$$(go env GOFLAGS) -race" GORACE=halt_on_error=1 go test ./test/e2e \
	  -run 'Shutdown|JSONTranscript|Statuses|AlertsReachListWatch|EachRole'

lint: ## run go vet, golangci-lint and buf lint
	go vet -tags deploy,otelcol,upgrade ./...
	go -C bench/topk vet .
	"$$(scripts/tool golangci-lint)" run --build-tags deploy,otelcol,upgrade ./...
	"$$(scripts/tool buf)" lint

generate: ## regenerate gen/ from proto/
	"$$(scripts/tool buf)" generate

help: ## list the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 20

include $(wildcard mk/*.mk)
