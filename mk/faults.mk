.PHONY: chaos soak fuzz

SOAK ?= 15m
FUZZTIME ?= 1m

chaos: ## the whole fault table, on three pods and a Redis cluster with replicas
	go test -count=1 -v -timeout 30m ./test/chaos -full

soak: ## send 100,000 series for SOAK, and check that memory and goroutines stay flat
	go test -count=1 -v -timeout 0 -run Soak ./test/chaos -soak $(SOAK)

fuzz: ## run every fuzz target for FUZZTIME
	@failed=; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' cmd internal); do \
	  for target in $$(sed -n 's/^func \(Fuzz[[:alnum:]_]*\).*/\1/p' $$file); do \
	    echo "== $$target in $$file"; \
	    go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) ./$$(dirname $$file) || failed="$$failed $$target"; \
	  done; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }
