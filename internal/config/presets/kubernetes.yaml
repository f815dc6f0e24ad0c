# Restarts, CPU throttling, memory and unavailable replicas of each workload.
#
# It reads kube-state-metrics 2 and the kubelet's cAdvisor metrics. A workload is a Deployment, a StatefulSet
# or a DaemonSet. Its series do not depend on the names of its pods, so their models survive a rollout.
queries:
  - name: kubernetes_restarts
    resource-labels: [workload]
    expr: |
      sum by (cluster, namespace, workload) (
        max by (cluster, namespace, pod, container) (increase(kube_pod_container_status_restarts_total[10m]))
        * on (cluster, namespace, pod) group_left (workload) topk by (cluster, namespace, pod) (1,
          label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+?)(-[^-]+)?")
          or label_replace(kube_pod_owner{owner_kind=~"StatefulSet|DaemonSet"}, "workload", "$1", "owner_name", "(.+)")
        )
      )

  - name: kubernetes_cpu_throttled_ratio
    resource-labels: [workload]
    expr: |
      avg by (cluster, namespace, workload, container) (
        sum by (cluster, namespace, pod, container) (rate(container_cpu_cfs_throttled_periods_total{container!~"|POD"}[5m]))
        / (sum by (cluster, namespace, pod, container) (rate(container_cpu_cfs_periods_total{container!~"|POD"}[5m])) > 0)
        * on (cluster, namespace, pod) group_left (workload) topk by (cluster, namespace, pod) (1,
          label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+?)(-[^-]+)?")
          or label_replace(kube_pod_owner{owner_kind=~"StatefulSet|DaemonSet"}, "workload", "$1", "owner_name", "(.+)")
        )
      )

  - name: kubernetes_memory_bytes
    resource-labels: [workload]
    expr: |
      max by (cluster, namespace, workload, container) (
        max by (cluster, namespace, pod, container) (container_memory_working_set_bytes{container!~"|POD"})
        * on (cluster, namespace, pod) group_left (workload) topk by (cluster, namespace, pod) (1,
          label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+?)(-[^-]+)?")
          or label_replace(kube_pod_owner{owner_kind=~"StatefulSet|DaemonSet"}, "workload", "$1", "owner_name", "(.+)")
        )
      )

  - name: kubernetes_unavailable_replicas
    resource-labels: [workload]
    expr: |
      max by (cluster, namespace, workload) (
        label_replace(kube_deployment_status_replicas_unavailable, "workload", "$1", "deployment", "(.+)")
        or label_replace(kube_daemonset_status_number_unavailable, "workload", "$1", "daemonset", "(.+)")
        or label_replace(
          clamp_min(kube_statefulset_replicas - kube_statefulset_status_replicas_ready, 0),
          "workload", "$1", "statefulset", "(.+)"
        )
      )

rules:
  - name: kubernetes preset, restarts
    match: {metric: kubernetes_restarts}
    direction: up
    min: 0
    min-absolute-deviation: 2.5 # 3 restarts in 10 minutes are a crash loop

  - name: kubernetes preset, throttling
    match: {metric: kubernetes_cpu_throttled_ratio}
    direction: up
    min: 0
    max: 1
    min-absolute-deviation: 0.2
    fire-after: 10m # longer than the warm-up of a new pod

  - name: kubernetes preset, memory
    match: {metric: kubernetes_memory_bytes}
    direction: up
    min: 0
    min-relative-deviation: 30%
    min-absolute-deviation: 67108864 # 64 MiB
    fire-after: 5m

  - name: kubernetes preset, replicas
    match: {metric: kubernetes_unavailable_replicas}
    direction: up
    min: 0
    min-absolute-deviation: 0.5
    fire-after: 10m # replicas are unavailable during a healthy rollout too
