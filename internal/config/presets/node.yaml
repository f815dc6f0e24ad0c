# CPU, memory, disks and network of each host, from node exporter on Linux.
queries:
  - name: node_cpu_used_ratio
    resource-labels: [instance]
    expr: |
      sum by (cluster, job, instance) (rate(node_cpu_seconds_total{mode!~"idle|iowait"}[5m]))
      / sum by (cluster, job, instance) (rate(node_cpu_seconds_total[5m]))

  - name: node_memory_used_ratio
    resource-labels: [instance]
    expr: |
      max by (cluster, job, instance) (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)

  - name: node_filesystem_used_ratio
    resource-labels: [instance]
    expr: |
      max by (cluster, job, instance, mountpoint) (
        1 - node_filesystem_avail_bytes{fstype!~"tmpfs|ramfs|overlay|squashfs|nsfs|iso9660", mountpoint!~"/var/lib/kubelet/.+"}
        / (node_filesystem_size_bytes > 0)
      )

  - name: node_disk_busy_ratio
    resource-labels: [instance]
    expr: |
      clamp_max(max by (cluster, job, instance, device) (rate(node_disk_io_time_seconds_total{device!~"(loop|ram|sr)[0-9]+"}[5m])), 1)

  # Interfaces named eth*, en* and ib* are physical. Bonds, bridges and veth pairs would count their traffic again.
  - name: node_network_receive_bytes_rate
    resource-labels: [instance]
    expr: |
      sum by (cluster, job, instance) (rate(node_network_receive_bytes_total{device=~"(eth|en|ib)[^.]*"}[5m]))

  - name: node_network_transmit_bytes_rate
    resource-labels: [instance]
    expr: |
      sum by (cluster, job, instance) (rate(node_network_transmit_bytes_total{device=~"(eth|en|ib)[^.]*"}[5m]))

  - name: node_network_error_rate
    resource-labels: [instance]
    expr: |
      sum by (cluster, job, instance) (rate(node_network_receive_errs_total[5m]) + rate(node_network_transmit_errs_total[5m]))

rules:
  - name: node preset, CPU and disk time
    match: {metric: [node_cpu_used_ratio, node_disk_busy_ratio]}
    direction: up
    min: 0
    max: 1
    min-absolute-deviation: 0.25
    fire-after: 10m # a burst lasts 5 minutes longer in rate()

  - name: node preset, memory and disk space
    match: {metric: [node_memory_used_ratio, node_filesystem_used_ratio]}
    direction: up
    min: 0
    max: 1
    min-absolute-deviation: 0.1
    fire-after: 5m

  - name: node preset, network traffic
    match: {metric: [node_network_receive_bytes_rate, node_network_transmit_bytes_rate]}
    direction: up
    min: 0
    min-relative-deviation: 100%
    min-absolute-deviation: 1000000 # bytes per second
    fire-after: 10m

  - name: node preset, network errors
    match: {metric: node_network_error_rate}
    direction: up
    min: 0
    min-absolute-deviation: 1 # errors per second
