.PHONY: bench-throughput bench-scale

bench-throughput: ## CPU per point and memory per series on a 3-node cluster; BASELINE=BINARY compares, SHORT=1 takes under 2 minutes, DATA=DIR takes shapes from CSV files
	@go run ./bench/throughput -data '$(DATA)' -baseline '$(BASELINE)' $(if $(SHORT),-short) cluster

bench-scale: ## a single server beside the floor, other interfaces and stores, Redis memory, latency, a million series, and search (about 25 minutes)
	@go run ./bench/throughput -data '$(DATA)' speedup interfaces memory latency million search
