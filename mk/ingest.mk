.PHONY: bench-ingest test-otelcol

bench-ingest: ## CPU per point of remote write and OTLP beside the native stream; DATA=DIR takes shapes from CSV files
	@go run ./bench/ingest -data '$(DATA)'

.tools/otelcol/otelcol: test/otelcol/builder.yaml
	mkdir -p .tools
	go run go.opentelemetry.io/collector/cmd/builder@v0.160.0 --config $<

test-otelcol: .tools/otelcol/otelcol ## send host metrics from a real OpenTelemetry Collector, which takes a few minutes to build
	go test -count=1 -v -tags otelcol ./test/otelcol
