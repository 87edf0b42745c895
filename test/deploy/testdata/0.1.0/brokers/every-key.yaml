name: every-key
url: https://broker.example.com/base
mount: /every-key
profile: osba
mode: enforce
fill_plan_id: true
parameters:
  on_changed: refuse
  on_unverified: strip
  rules:
    - service: csb-aws-*
      plan: "[sm]*"
      provision_only: [region, data.edition, "disks[].type", spark\.version]
      keep: [tags]
      on_changed: strip
retry: {window: 30s, replay_creates: false}
auth:
  clients:
    - {username: catalog, password_file: /secrets/client}
    - {username: catalog, password_env: BROKER_SECRET}
    - {token_file: /secrets/client}
    - {token_env: BROKER_SECRET}
  broker: {username: platform, password_file: /secrets/osba}
tls: {ca_file: /secrets/tls.crt, cert_file: /secrets/tls.crt, key_file: /secrets/tls.key}
