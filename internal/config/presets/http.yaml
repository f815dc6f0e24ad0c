# Traffic, errors and latency of each HTTP service.
#
# It reads these histograms, classic or native. Of an instance that has several, the first counts.
#   http_request_duration_seconds          Prometheus client libraries
#   http_server_request_duration_seconds   OpenTelemetry
#   http_server_requests_seconds           Micrometer
#   http_server_duration_milliseconds      OpenTelemetry's earlier conventions, classic only
# Lines that end with "# native" are omitted for a server that lacks histogram_count().
queries:
  - name: http_request_rate
    resource-labels: [service, job]
    expr: |
      (
        sum by (service, job, namespace, cluster) (
          rate(http_request_duration_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_request_duration_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_request_duration_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_requests_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_server_requests_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_duration_milliseconds_count[5m])
        )
        # A service whose instances have all disappeared has a rate of 0 for an hour, if Prometheus is scraping.
        or 0 * group by (service, job, namespace, cluster) (last_over_time(
          {__name__=~"http_(request_duration_seconds|server_request_duration_seconds|server_requests_seconds|server_duration_milliseconds)(_count)?"}[1h]
        )) and on () group(up)
      )
      # If Prometheus itself was down at either end of the range, rate() is too low.
      unless on () (
        (group(present_over_time(up[1h])) unless group(present_over_time(up[75s])))
        or (group(present_over_time(up[1h] offset 5m)) unless group(present_over_time(up[75s] offset 225s)))
      )

  - name: http_error_ratio
    resource-labels: [service, job]
    expr: |
      # Over 21 errors in 5 minutes: the plain ratio.
      (
        sum by (service, job, namespace, cluster) (
          rate(http_request_duration_seconds_count{code=~"5.."}[5m])
          or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{code=~"5.."}[5m])) # native
          or on (service, job, instance) rate(http_request_duration_seconds_count{status=~"5.."}[5m])
          or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{status=~"5.."}[5m])) # native
          or on (service, job, instance) rate(http_request_duration_seconds_count{status_code=~"5.."}[5m])
          or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{status_code=~"5.."}[5m])) # native
          or on (service, job, instance) rate(http_server_request_duration_seconds_count{http_response_status_code=~"5.."}[5m])
          or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds{http_response_status_code=~"5.."}[5m])) # native
          or on (service, job, instance) rate(http_server_requests_seconds_count{status=~"5.."}[5m])
          or on (service, job, instance) histogram_count(rate(http_server_requests_seconds{status=~"5.."}[5m])) # native
          or on (service, job, instance) rate(http_server_duration_milliseconds_count{http_status_code=~"5.."}[5m])
        ) > 0.07
      )
      /
      sum by (service, job, namespace, cluster) (
        rate(http_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_requests_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_requests_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_duration_milliseconds_count[5m])
      )
      # Fewer: the traffic counts as at least 2 requests per second, so that single errors open no alert.
      or
      sum by (service, job, namespace, cluster) (
        rate(http_request_duration_seconds_count{code=~"5.."}[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{code=~"5.."}[5m])) # native
        or on (service, job, instance) rate(http_request_duration_seconds_count{status=~"5.."}[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{status=~"5.."}[5m])) # native
        or on (service, job, instance) rate(http_request_duration_seconds_count{status_code=~"5.."}[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds{status_code=~"5.."}[5m])) # native
        or on (service, job, instance) rate(http_server_request_duration_seconds_count{http_response_status_code=~"5.."}[5m])
        or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds{http_response_status_code=~"5.."}[5m])) # native
        or on (service, job, instance) rate(http_server_requests_seconds_count{status=~"5.."}[5m])
        or on (service, job, instance) histogram_count(rate(http_server_requests_seconds{status=~"5.."}[5m])) # native
        or on (service, job, instance) rate(http_server_duration_milliseconds_count{http_status_code=~"5.."}[5m])
      )
      / clamp_min(
        sum by (service, job, namespace, cluster) (
          rate(http_request_duration_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_request_duration_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_request_duration_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_requests_seconds_count[5m])
          or on (service, job, instance) histogram_count(rate(http_server_requests_seconds[5m])) # native
          or on (service, job, instance) rate(http_server_duration_milliseconds_count[5m])
        ),
        2
      )
      # No 5xx series.
      or 0 *
      sum by (service, job, namespace, cluster) (
        rate(http_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_requests_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_requests_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_duration_milliseconds_count[5m])
      )

  - name: http_latency_p99
    resource-labels: [service, job]
    expr: |
      (
        histogram_quantile(0.99, sum by (le, service, job, namespace, cluster) (rate(http_request_duration_seconds_bucket[5m])))
        or histogram_quantile(0.99, sum by (service, job, namespace, cluster) (rate(http_request_duration_seconds{quantile=""}[5m])))
        or histogram_quantile(0.99, sum by (le, service, job, namespace, cluster) (rate(http_server_request_duration_seconds_bucket[5m])))
        or histogram_quantile(0.99, sum by (service, job, namespace, cluster) (rate(http_server_request_duration_seconds{quantile=""}[5m])))
        or histogram_quantile(0.99, sum by (le, service, job, namespace, cluster) (rate(http_server_requests_seconds_bucket[5m])))
        or histogram_quantile(0.99, sum by (service, job, namespace, cluster) (rate(http_server_requests_seconds{quantile=""}[5m])))
        or histogram_quantile(0.99, sum by (le, service, job, namespace, cluster) (rate(http_server_duration_milliseconds_bucket[5m]))) / 1000
      )
      # Below 150 requests in 5 minutes, a single slow request would decide the quantile.
      and
      sum by (service, job, namespace, cluster) (
        rate(http_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_request_duration_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_request_duration_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_requests_seconds_count[5m])
        or on (service, job, instance) histogram_count(rate(http_server_requests_seconds[5m])) # native
        or on (service, job, instance) rate(http_server_duration_milliseconds_count[5m])
      ) >= 0.5

rules:
  - name: http preset, traffic
    match: {metric: http_request_rate}
    min: 0
    min-relative-deviation: 25%
    min-absolute-deviation: 0.1 # requests per second

  - name: http preset, errors
    match: {metric: http_error_ratio}
    direction: up
    min: 0
    max: 1
    min-absolute-deviation: 0.01

  - name: http preset, latency
    match: {metric: http_latency_p99}
    direction: up
    min: 0
    min-relative-deviation: 30%
    min-absolute-deviation: 0.025 # seconds
