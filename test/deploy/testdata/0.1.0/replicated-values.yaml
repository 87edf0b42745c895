replicaCount: 3
postgres: {existingSecret: records}
fingerprintKey: {existingSecret: records}
tls: {existingSecret: serving}
secrets: [logins]
brokers:
  azure:
    url: https://osba.osba.svc
    auth:
      clients: [{token_file: /secrets/logins/token}]
      broker: {username: platform, password_file: /secrets/logins/password}
    registration:
      enabled: true
      authSecret: {name: logins, type: bearer}
      caBundle: a certificate
  aws:
    url: https://csb.example.com
    mount: /csb/
    fill_plan_id: false
    parameters:
      rules: [{service: "*", provision_only: [region]}]
    registration: {enabled: true, kind: ServiceBroker, authSecret: {name: logins}}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
