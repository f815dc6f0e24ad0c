.PHONY: accuracy

accuracy: ## event F1 and NAB scores, cross-validation and ablations, on the labelled CSV files in DATA=DIR and its subdirectories
	@test -n "$(DATA)" || { echo "usage: make accuracy DATA=DIR" >&2; exit 2; }
	@go run ./bench/accuracy '$(DATA)'
