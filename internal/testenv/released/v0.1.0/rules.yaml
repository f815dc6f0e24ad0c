rules:
  - {match: {metric: disk_used_percent}, hard-limit: {above: 95}, notify: true}
  - {match: {metric: heartbeat}, silence-after: 10m}
