.PHONY: bench-incidents

bench-incidents: ## measure the CPU of incidents on a healthy fleet, and queries during a storm; about 2 minutes
	go test -run '^$$' -bench HealthyFleet -benchtime 120x ./internal/correlator
	go test -run '^$$' -bench Storm -benchtime 5x ./internal/correlator
