#!/usr/bin/env bash
# Writes the fixtures of a release with that release's binary, from generated series:
#   generate.sh BINARY OUTPUT_DIRECTORY [FIRST_PORT]
# Needs redis-server, curl and awk, and 3 free loopback ports from FIRST_PORT.
set -euo pipefail
binary=$1 output_directory=$2 grpc_port=${3:-17460}
http_port=$((grpc_port + 1)) redis_port=$((grpc_port + 2))
url=http://127.0.0.1:$http_port redis_url=redis://127.0.0.1:$redis_port
work_directory=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -rf "$work_directory"' EXIT

cat >"$work_directory/rules.yaml" <<'YAML'
rules:
  - {match: {metric: disk_used_percent}, hard-limit: {above: 95}, notify: true}
  - {match: {metric: heartbeat}, silence-after: 10m}
YAML
cp "$work_directory/rules.yaml" "$output_directory/rules.yaml"

# 5 weeks at 5 minutes. The last hour of db-1 is an incident.
awk -v end=$(($(date +%s) / 300 * 300)) 'function point(resource, metric, labels, value) {
    printf "{\"timestamp\":%d,\"resource\":\"%s\",\"metric\":\"%s\",\"labels\":{%s},\"value\":%.3f}\n", t, resource, metric, labels, value
  }
  BEGIN {
    srand(1)
    for (t = end - 35 * 86400; t <= end; t += 300) {
      daily = 100 + 40 * sin(2 * 3.14159265 * (t % 86400) / 86400)
      weekend = int(t / 86400 + 3) % 7 >= 5
      point("web-1", "daily", "", daily + 4 * rand() - 2)
      point("web-1", "weekly", "\"region\":\"eu\"", daily * (weekend ? 0.5 : 1) + 4 * rand() - 2)
      point("web-1", "requests_total", "", total += 300 * (daily + 4 * rand() - 2))
      point("db-1", "latency", "", (t > end - 3600 ? 80 : 20) + 2 * rand() - 1)
      point("db-1", "disk_used_percent", "", (t > end - 3600 ? 98 : 60) + rand() - 0.5)
    }
    t = end
    point("GET /users/{id} 100%", "heartbeat", "", 1)
    for (i = 0; i < 1100; i++) point("wide", "queue_depth", "\"queue\":\"q" i "\"", i)
  }' >"$work_directory/points.jsonl"

# fill_store NAME FLAG...: runs the service on a store, and records its replies in NAME.json.
fill_store() {
  local name=$1 pid
  shift
  "$binary" serve --config "$work_directory/rules.yaml" --grpc-listen "127.0.0.1:$grpc_port" --http-listen "127.0.0.1:$http_port" "$@" &
  pid=$!
  curl -sf --retry 30 --retry-all-errors --retry-delay 1 "$url/readyz"
  "$binary" send "$work_directory/points.jsonl" --server "127.0.0.1:$grpc_port" >/dev/null
  curl -sf "$url/v1/maintenance-windows" -d "{\"resource\":\"batch-*\",\"endMs\":$(($(date +%s) + 50 * 365 * 86400))000,\"comment\":\"upgrade\"}"
  sleep 6 # for the rankings, the alert index and the counts
  printf '{"capturedMs":%s000,"alerts":%s,"maintenance":%s,"top":%s,"web":%s,"db":%s}\n' "$(date +%s)" \
    "$(curl -sf "$url/v1/alerts")" "$(curl -sf "$url/v1/maintenance-windows")" "$(curl -sf "$url/v1/top-resources?by=points&window=1d")" \
    "$(curl -sf "$url/v1/series?resource=web-1")" "$(curl -sf "$url/v1/series?resource=db-1")" >"$output_directory/$name.json"
  kill $pid
  wait $pid
}

redis-server --bind 127.0.0.1 --port $redis_port --save '' --dir "$work_directory" >/dev/null &
fill_store export --redis-url $redis_url
"$binary" state export --redis-url $redis_url | gzip -9n >"$output_directory/export.jsonl.gz"
# The file holds absolute expiry times.
fill_store embedded --data-dir "$work_directory/data" --state-ttl 36500d
gzip -9n <"$work_directory/data/anomalyd.db" >"$output_directory/anomalyd.db.gz"
