// What an empty service shows: how to send data to this very address.
import { session } from "../api.js";
import { h } from "../dom.js";
import { link } from "../routes.js";
import { card } from "./parts.js";
import { renderCopyButton } from "./widgets.js";

export function welcome() {
  const address = new URL(".", location.href).href.slice(0, -1);
  const withToken = (text) => (session.token ? text : "");
  const queries = `prometheus-url: http://prometheus:9090
presets: [http, node, kubernetes]
queries:
  - name: orders_per_second
    expr: sum by (service) (rate(orders_total[5m]))
    resource-labels: [service]`;
  const prometheus = `remote_write:
  - url: ${address}/api/v1/write${withToken(`
    authorization:
      credentials: WRITE_TOKEN`)}`;
  const collector = `exporters:
  otlp_http/anomalyd: # named otlphttp in older Collectors
    endpoint: ${address}${withToken(`
    headers:
      Authorization: Bearer WRITE_TOKEN`)}
service:
  pipelines:
    metrics:
      exporters: [otlp_http/anomalyd]`;
  const curl = `curl ${address}/v1/evaluate${withToken(` -H "Authorization: Bearer WRITE_TOKEN"`)} \\
  -H 'Content-Type: application/json' \\
  -d '{"points": [{"resource": "web-1", "metric": "cpu_percent",
       "timestampMs": '$(date +%s)000', "value": 42}]}'`;
  return h("div.welcome",
    h("h1", "Waiting for the first point"),
    h("p.lead", "Send metrics in any of these ways, and this page follows by itself. To look around first, run ", h("code", "anomalyd serve --demo"), "."),
    snippet("Prometheus queries", "Save as anomalyd.yaml, and run anomalyd serve --config anomalyd.yaml", queries),
    h("p.lead", "Queries also learn from Prometheus's history, so they need no days of training. If they are configured already, see their ",
      h("a", { href: link("/status") }, "status"), "."),
    snippet("Prometheus remote write", "Add to prometheus.yml", prometheus),
    snippet("OpenTelemetry Collector", "Add to its configuration", collector),
    snippet("curl", "Send one point", curl));
}

function snippet(title, note, text) {
  return card([title, h("span.note", note)], renderCopyButton("Copy", text), h("pre", { tabindex: 0 }, text));
}
