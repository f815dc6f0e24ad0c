.PHONY: bench-compression

bench-compression: ## size, error and time of each way to store a series, on the CSV files in DATA=DIR and its folders
	@test -n "$(DATA)" || { echo "usage: make bench-compression DATA=DIR" >&2; exit 2; }
	@go run ./bench/compression '$(DATA)'
