.PHONY: demo bench-search screenshot lint-page

demo: ## run the service on a generated fleet
	go run ./cmd/anomalyd serve --demo

bench-search: ## time the page's search in Chromium, on 1,000,000 series in Redis
	go test ./internal/transport/ui -run '^$$' -bench Search -benchtime 5x

screenshot: ## retake docs/screenshot.png from the demo
	go test ./internal/transport/ui -count 1 -run TestDemo -screenshot "$(CURDIR)/docs/screenshot.png"

lint-page: ## run ESLint and tsc --checkJs on the JavaScript written since 0.1.0; needs Node.js 26
	cd .ci/page && npm ci --ignore-scripts --no-audit --no-fund
	.ci/page/node_modules/.bin/eslint --config .ci/page/eslint.config.js --max-warnings 0 .
	node .ci/page/check-types.js
