# Rules, maintenance windows and any flag of `anomalyd serve`. Try it with `anomalyd check-config`.
log-format: json
