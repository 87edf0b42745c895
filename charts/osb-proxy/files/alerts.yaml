# Prometheus rules for a scrape job called osb-proxy. Each alert has a section in docs/runbook.md.
groups:
  - name: osb-proxy
    rules:
      - alert: OsbProxyDown
        expr: absent(up{job="osb-proxy"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of osb-proxy is up, so platforms cannot reach their brokers.
          runbook: docs/runbook.md#osbproxydown
      - alert: OsbProxyBrokerFailing
        expr: |
          sum by (broker) (rate(osb_proxy_requests_total{job="osb-proxy", code=~"5xx|none"}[15m]))
            / sum by (broker) (rate(osb_proxy_requests_total{job="osb-proxy"}[15m])) > 0.1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of requests to {{ $labels.broker }} fail even after retries.
          runbook: docs/runbook.md#osbproxybrokerfailing
      - alert: OsbProxyStoreFailing
        expr: |
          sum(rate(osb_proxy_store_faults_total{job="osb-proxy"}[3m])) > 0
            or sum(osb_proxy_store_repairs_pending{job="osb-proxy"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: osb-proxy cannot use its records, so updates that need them get 503.
          runbook: docs/runbook.md#osbproxystorefailing
      - alert: OsbProxyCatalogFailing
        expr: |
          sum by (broker) (increase(osb_proxy_catalog_reads_total{job="osb-proxy", result=~"failed|unreadable"}[30m])) > 0
            unless sum by (broker) (increase(osb_proxy_catalog_reads_total{job="osb-proxy", result=~"changed|unchanged"}[30m])) > 0
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: The catalog of {{ $labels.broker }} cannot be read, so its rules may be out of date.
          runbook: docs/runbook.md#osbproxycatalogfailing
      - alert: OsbProxyReloadFailed
        expr: min(osb_proxy_config_last_reload_successful{job="osb-proxy"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: osb-proxy runs on its old configuration, and would not start with the new one.
          runbook: docs/runbook.md#osbproxyreloadfailed
      - alert: OsbProxyRuleUnmatched
        expr: max by (broker) (osb_proxy_rules_unmatched{job="osb-proxy"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A rule for {{ $labels.broker }} matches no plan, so it protects nothing.
          runbook: docs/runbook.md#osbproxyruleunmatched
      - alert: OsbProxyUnverifiedStrips
        expr: sum by (broker) (increase(osb_proxy_unverified_strips_total{job="osb-proxy", mode="enforce"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A parameter for {{ $labels.broker }} was stripped without knowing whether it had changed.
          runbook: docs/runbook.md#osbproxyunverifiedstrips
      - alert: OsbProxyUpdatesRefused
        expr: sum by (broker) (increase(osb_proxy_updates_total{job="osb-proxy", mode="enforce", outcome="refused"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: An update for {{ $labels.broker }} changed a provision-only parameter and was refused.
          runbook: docs/runbook.md#osbproxyupdatesrefused
      - alert: OsbProxyUpdatesUnverified
        expr: sum by (broker) (increase(osb_proxy_unverified_updates_total{job="osb-proxy", mode="enforce"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: An update for {{ $labels.broker }} failed, and a provision-only value in it could not be checked.
          runbook: docs/runbook.md#osbproxyupdatesunverified
      - alert: OsbProxyRegistrationDetached
        expr: max by (broker) (osb_proxy_registration_detached{job="osb-proxy"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The registration of {{ $labels.broker }} does not lead to osb-proxy.
          runbook: docs/runbook.md#osbproxyregistrationdetached
      - alert: OsbProxyClusterUnreadable
        expr: max(osb_proxy_cluster_unreadable{job="osb-proxy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: osb-proxy cannot read ServiceInstances, so older instances have no proof.
          runbook: docs/runbook.md#osbproxyclusterunreadable
