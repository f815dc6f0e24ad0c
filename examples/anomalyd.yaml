# anomalyd serve --config anomalyd.yaml
# Every flag of serve can be a key. docs/configuration.md describes the rest.
state-ttl: 7d
log-format: json

# All the rules that match a series apply. Where two set the same thing, the later one wins.
rules:
  - name: everything
    timezone: Europe/Berlin

  - name: runtime internals
    match: {metric: ["go_*", "process_*"]}
    action: drop

  - name: orders
    match: {resource: "shop-*", metric: orders_total}
    drop-labels: [pod] # a new pod carries on with what its predecessor learned
    direction: down
    min-relative-deviation: 20%
    fire-after: 5m
    silence-after: 10m
    notify: true
    alert-labels: {severity: page, team: shop}
    alert-annotations:
      summary: "{{ $resource }} takes {{ $value | humanize }} orders a second, where {{ $expected | humanize }} is normal"
      runbook_url: https://runbooks.example/orders

  - name: disks
    match: {metric: disk_used_percent}
    min: 0
    max: 100
    direction: up
    threshold: {above: 80} # alerts, unless that is normal for this disk at this hour
    hard-limit: {above: 95} # always alerts
    notify: true

maintenance:
  - name: Christmas
    match: {resource: "shop-*"}
    start: 2027-12-24
    end: 2027-12-26
    timezone: Europe/Berlin

  - name: weekly backup
    match: {resource: "db-*"}
    cron: "0 2 * * SUN"
    duration: 2h
    timezone: Europe/Berlin

  - name: public holidays
    match: {metric: office_logins_total}
    holidays: DE
    timezone: Europe/Berlin
