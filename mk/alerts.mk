.PHONY: bench-alerts

bench-alerts: ## measure the CPU of firing alerts, watched series and maintenance windows; about 5 minutes
	go test -run '^$$' -bench . -benchtime 1x ./internal/alerting
	go test -run '^$$' -bench . ./internal/alerting/maintenance
