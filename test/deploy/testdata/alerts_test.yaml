rule_files: [../../../charts/osb-proxy/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: OsbProxyDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="osb-proxy", pod="a"}', values: 1 1 0x10}
    alert_rule_test:
      - alertname: OsbProxyDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of osb-proxy is up, so platforms cannot reach their brokers.
              runbook: docs/runbook.md#osbproxydown
  - name: OsbProxyDown is quiet when one replica is left
    interval: 1m
    input_series:
      - {series: 'up{job="osb-proxy", pod="a"}', values: 0x12}
      - {series: 'up{job="osb-proxy", pod="b"}', values: 1x12}
    alert_rule_test:
      - alertname: OsbProxyDown
        eval_time: 10m
        exp_alerts: []
  - name: OsbProxyBrokerFailing fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_requests_total{job="osb-proxy", broker="azure", code="5xx"}', values: 0+1x40}
      - {series: 'osb_proxy_requests_total{job="osb-proxy", broker="azure", code="2xx"}', values: 0+2x40}
    alert_rule_test:
      - alertname: OsbProxyBrokerFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: Over 10% of requests to azure fail even after retries.
              runbook: docs/runbook.md#osbproxybrokerfailing
  - name: OsbProxyBrokerFailing is quiet when users make mistakes
    interval: 1m
    input_series:
      - {series: 'osb_proxy_requests_total{job="osb-proxy", broker="azure", code="4xx"}', values: 0+5x40}
      - {series: 'osb_proxy_requests_total{job="osb-proxy", broker="azure", code="5xx"}', values: 0x20 1x20}
    alert_rule_test:
      - alertname: OsbProxyBrokerFailing
        eval_time: 40m
        exp_alerts: []
  - name: OsbProxyStoreFailing fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_store_repairs_pending{job="osb-proxy"}', values: 0 2x15}
    alert_rule_test:
      - alertname: OsbProxyStoreFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: osb-proxy cannot use its records, so updates that need them get 503.
              runbook: docs/runbook.md#osbproxystorefailing
  - name: OsbProxyStoreFailing is quiet when a fault passes
    interval: 1m
    input_series:
      - {series: 'osb_proxy_store_faults_total{job="osb-proxy"}', values: 0x10 3x5}
      - {series: 'osb_proxy_store_repairs_pending{job="osb-proxy"}', values: 0x16}
    alert_rule_test:
      - alertname: OsbProxyStoreFailing
        eval_time: 15m
        exp_alerts: []
  - name: OsbProxyCatalogFailing fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_catalog_reads_total{job="osb-proxy", broker="azure", result="unreadable"}', values: 0+1x50}
      - {series: 'osb_proxy_catalog_reads_total{job="osb-proxy", broker="azure", result="unchanged"}', values: 4x50}
    alert_rule_test:
      - alertname: OsbProxyCatalogFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: The catalog of azure cannot be read, so its rules may be out of date.
              runbook: docs/runbook.md#osbproxycatalogfailing
  - name: OsbProxyCatalogFailing is quiet when some reads succeed
    interval: 1m
    input_series:
      - {series: 'osb_proxy_catalog_reads_total{job="osb-proxy", broker="azure", result="failed"}', values: 0+1x50}
      - {series: 'osb_proxy_catalog_reads_total{job="osb-proxy", broker="azure", result="unchanged"}', values: 0+1x50}
    alert_rule_test:
      - alertname: OsbProxyCatalogFailing
        eval_time: 50m
        exp_alerts: []
  - name: OsbProxyReloadFailed fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_config_last_reload_successful{job="osb-proxy"}', values: 1 0x10}
    alert_rule_test:
      - alertname: OsbProxyReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: osb-proxy runs on its old configuration, and would not start with the new one.
              runbook: docs/runbook.md#osbproxyreloadfailed
  - name: OsbProxyReloadFailed is quiet when it is mended soon
    interval: 1m
    input_series:
      - {series: 'osb_proxy_config_last_reload_successful{job="osb-proxy"}', values: 1x6 0 0 1 1 1}
    alert_rule_test:
      - alertname: OsbProxyReloadFailed
        eval_time: 10m
        exp_alerts: []
  - name: OsbProxyRuleUnmatched fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_rules_unmatched{job="osb-proxy", broker="azure"}', values: 1x20}
    alert_rule_test:
      - alertname: OsbProxyRuleUnmatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: A rule for azure matches no plan, so it protects nothing.
              runbook: docs/runbook.md#osbproxyruleunmatched
  - name: OsbProxyRuleUnmatched is quiet when all rules match
    interval: 1m
    input_series:
      - {series: 'osb_proxy_rules_unmatched{job="osb-proxy", broker="azure"}', values: 0x20}
    alert_rule_test:
      - alertname: OsbProxyRuleUnmatched
        eval_time: 20m
        exp_alerts: []
  - name: OsbProxyUnverifiedStrips fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_unverified_strips_total{job="osb-proxy", broker="azure", mode="enforce"}', values: 0x5 1x5}
    alert_rule_test:
      - alertname: OsbProxyUnverifiedStrips
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: A parameter for azure was stripped without knowing whether it had changed.
              runbook: docs/runbook.md#osbproxyunverifiedstrips
  - name: OsbProxyUnverifiedStrips is quiet when only observing
    interval: 1m
    input_series:
      - {series: 'osb_proxy_unverified_strips_total{job="osb-proxy", broker="azure", mode="observe"}', values: 0x5 1x5}
    alert_rule_test:
      - alertname: OsbProxyUnverifiedStrips
        eval_time: 10m
        exp_alerts: []
  - name: OsbProxyUpdatesRefused fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_updates_total{job="osb-proxy", broker="azure", mode="enforce", outcome="refused"}', values: 0x5 1x5}
    alert_rule_test:
      - alertname: OsbProxyUpdatesRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, broker: azure}
            exp_annotations:
              summary: An update for azure changed a provision-only parameter and was refused.
              runbook: docs/runbook.md#osbproxyupdatesrefused
  - name: OsbProxyUpdatesRefused is quiet when updates are rescued
    interval: 1m
    input_series:
      - {series: 'osb_proxy_updates_total{job="osb-proxy", broker="azure", mode="enforce", outcome="stripped"}', values: 0+1x10}
    alert_rule_test:
      - alertname: OsbProxyUpdatesRefused
        eval_time: 10m
        exp_alerts: []
  - name: OsbProxyUpdatesUnverified fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_unverified_updates_total{job="osb-proxy", broker="azure", mode="enforce"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: OsbProxyUpdatesUnverified
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: An update for azure failed, and a provision-only value in it could not be checked.
              runbook: docs/runbook.md#osbproxyupdatesunverified
  - name: OsbProxyUpdatesUnverified is quiet when only observing
    interval: 1m
    input_series:
      - {series: 'osb_proxy_unverified_updates_total{job="osb-proxy", broker="azure", mode="observe"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: OsbProxyUpdatesUnverified
        eval_time: 20m
        exp_alerts: []
  - name: OsbProxyRegistrationDetached fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_registration_detached{job="osb-proxy", broker="azure"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: OsbProxyRegistrationDetached
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, broker: azure}
            exp_annotations:
              summary: The registration of azure does not lead to osb-proxy.
              runbook: docs/runbook.md#osbproxyregistrationdetached
  - name: OsbProxyRegistrationDetached is quiet when it is attached again at once
    interval: 1m
    input_series:
      - {series: 'osb_proxy_registration_detached{job="osb-proxy", broker="azure"}', values: 0x17 1x1 0x2}
    alert_rule_test:
      - alertname: OsbProxyRegistrationDetached
        eval_time: 20m
        exp_alerts: []
  - name: OsbProxyClusterUnreadable fires
    interval: 1m
    input_series:
      - {series: 'osb_proxy_cluster_unreadable{job="osb-proxy"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: OsbProxyClusterUnreadable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: osb-proxy cannot read ServiceInstances, so older instances have no proof.
              runbook: docs/runbook.md#osbproxyclusterunreadable
  - name: OsbProxyClusterUnreadable is quiet through a short outage
    interval: 1m
    input_series:
      - {series: 'osb_proxy_cluster_unreadable{job="osb-proxy"}', values: 0x15 1x5}
    alert_rule_test:
      - alertname: OsbProxyClusterUnreadable
        eval_time: 20m
        exp_alerts: []
