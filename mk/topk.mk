.PHONY: bench-topk

bench-topk: ## compare our top-k with aegis and a Redis sorted set; BOOK=FILE is a long text, such as War and Peace
	@test -n "$(BOOK)" || { echo "usage: make bench-topk BOOK=FILE" >&2; exit 2; }
	go -C bench/topk run . "$$(realpath "$(BOOK)")"
