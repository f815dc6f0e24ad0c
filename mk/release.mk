.PHONY: image dist manifests check-manifests check-deploy

IMAGE ?= anomalyd:$(VERSION)
BUILDER ?= $(notdir $(firstword $(shell command -v buildah; command -v podman; command -v docker) docker))
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

image: ## build the container image IMAGE with buildah, podman or docker
	$(BUILDER) build $(IMAGE_FLAGS) --build-arg VERSION=$(VERSION) -t $(IMAGE) .

dist: ## release archives for Linux and macOS, and their checksums, in dist/
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
	  name=anomalyd_$(VERSION)_$$platform; \
	  GOOS=$${platform%_*} GOARCH=$${platform#*_} go build $(BUILD_FLAGS) -o dist/$$name/anomalyd ./cmd/anomalyd; \
	  cp -R $(wildcard README.md LICENSE CHANGELOG.md) docs deploy examples proto dist/$$name; \
	  tar -C dist -czf dist/$$name.tar.gz $$name; \
	  rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

manifests: ## regenerate deploy/k8s from the Helm chart, and the chart's files/ from the rest of deploy/
	scripts/manifests

check-manifests: ## check that the generated manifests are current, and test the chart without a cluster
	scripts/manifests --check
	go test -count=1 -tags deploy ./test/deploy -run '^TestChart'

check-deploy: ## install and upgrade the chart and the overlays on a real kube-apiserver, and run the Redis Cluster's script
	go test -count=1 -v -tags deploy ./test/deploy
