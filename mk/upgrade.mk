.PHONY: test-upgrade

RELEASE_COMMIT := 79d593b
OLD ?= .tools/anomalyd-0.1.0

.tools/anomalyd-0.1.0:
	rm -rf $@.source && mkdir -p $@.source
	git archive --output $@.source/source.tar $(RELEASE_COMMIT)
	tar -C $@.source -xf $@.source/source.tar
	go -C $@.source build -buildvcs=false -o $(abspath $@) ./cmd/anomalyd
	rm -r $@.source

test-upgrade: $(OLD) ## upgrade from release 0.1.0 under load, and roll back, as CHANGELOG.md says; OLD=BINARY skips building it
	go test -count=1 -v -tags upgrade ./test/upgrade -old '$(abspath $(OLD))'
