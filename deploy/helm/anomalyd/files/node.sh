#!/usr/bin/env bash
# One pod of a Redis Cluster that forms itself. Pods 0 and 1 keep the first shard, 2 and 3 the second, and so on.
#
#   node.sh run ARGUMENTS   becomes redis-server, and keeps it joined to the other pods
#   node.sh ready           succeeds once this node is a master with slots, or a replica in sync
#   node.sh hand-over       makes the replica take over, before this pod stops
#
# It works in the data folder, and needs POD_NAME, POD_IP, PEER_DOMAIN and the password in REDISCLI_AUTH.
set -u

readonly SHARDS=3 SLOTS=16384 NODE_TIMEOUT_MS=5000
# An election follows the node timeout by a second or two.
readonly TAKEOVER_SECONDS=20
readonly port=${REDIS_PORT:-6379} ordinal=${POD_NAME##*-}
readonly shard=$((ordinal / 2)) partner=$((ordinal ^ 1))

address_of() { getent hosts "${POD_NAME%-*}-$1.$PEER_DOMAIN" | awk '{ print $1; exit }'; }
ask() { [ -n "$1" ] && timeout 2 redis-cli -p "$port" -h "$@" 2>/dev/null; }

# Each reads CLUSTER NODES, whose columns are: id, address, flags, master, ping, pong, epoch, link, slots.
own_id() { awk '$3 ~ /myself/ { print $1 }'; }
own_role() { awk '$3 ~ /myself/ { print ($3 ~ /slave/ ? "replica" : NF > 8 ? "master" : "empty") }'; }
reachable() { awk '$8 == "connected" && $3 !~ /fail|handshake|noaddr/'; }

role_of() { ask "$1" cluster nodes | own_role; }

await_takeover() {
  local address deadline=$((SECONDS + TAKEOVER_SECONDS))
  address=$(address_of $partner)
  while [ "$(role_of "$address")" = replica ] && ((SECONDS < deadline)); do sleep 0.2; done
}

# A pod's address changes whenever it is replaced. Meeting a known node again updates its address.
meet_peers() {
  local nodes peer address met=0
  nodes=$(ask "$POD_IP" cluster nodes) || return
  for ((peer = 0; peer < 2 * SHARDS; peer++)); do
    address=$(address_of $peer)
    if ((peer == ordinal)) || reachable <<<"$nodes" | grep -qF " $address:$port@"; then
      met=$((met + 1))
    elif [ -n "$address" ]; then
      ask "$POD_IP" cluster meet "$address" "$port" >/dev/null
    fi
  done
  # With every pod accounted for, any other node is the former self of one that lost its volume.
  if ((met == 2 * SHARDS)); then
    for peer in $(awk '$3 ~ /fail|noaddr/ && NF == 8 { print $1 }' <<<"$nodes"); do
      ask "$POD_IP" cluster forget "$peer" >/dev/null
    done
  fi
}

# An empty node follows its partner. It claims slots only if its partner is empty too, so never ones that hold data.
take_role() {
  local nodes
  nodes=$(ask "$(address_of $partner)" cluster nodes) || return
  case $(own_role <<<"$nodes") in
    master) ask "$POD_IP" cluster replicate "$(own_id <<<"$nodes")" ;;
    empty) ((ordinal > partner)) || ask "$POD_IP" cluster addslotsrange $((shard * SLOTS / SHARDS)) $(((shard + 1) * SLOTS / SHARDS - 1)) ;;
  esac
}

ready() {
  ask "$POD_IP" cluster info | grep -q cluster_state:ok || return
  [ "$(role_of "$POD_IP")" = master ] || ask "$POD_IP" info replication | grep -q master_link_status:up
}

case $1 in
  run)
    # A master that came straight back from its last snapshot would overwrite its replica, which is newer.
    if [ -f nodes.conf ] && [ "$(own_role <nodes.conf)" = master ]; then await_takeover; fi
    while kill -0 $$ 2>/dev/null; do
      meet_peers
      if [ "$(role_of "$POD_IP")" = empty ]; then take_role >/dev/null; fi
      if ready; then sleep 5; else sleep 1; fi
    done &
    exec redis-server "${@:2}" --port "$port" --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH" \
      --cluster-enabled yes --cluster-announce-ip "$POD_IP" --cluster-node-timeout $NODE_TIMEOUT_MS \
      --cluster-allow-replica-migration no
    ;;
  ready) ready ;;
  hand-over)
    if [ "$(role_of "$POD_IP")" = master ] && ask "$(address_of $partner)" cluster failover; then await_takeover; fi
    ;;
esac
