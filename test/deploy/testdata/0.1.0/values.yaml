image:
  repository: osb-proxy
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
brokers: {}
secrets: []
replicaCount: 1
persistence:
  existingClaim: ""
  storageClass: ""
  size: 1Gi
postgres:
  existingSecret: ""
  key: url
fingerprintKey:
  existingSecret: ""
  key: key
tls:
  existingSecret: ""
  caKey: ca.crt
service:
  port: 8080
  metricsPort: 8081
drain:
  delaySeconds: 5
  timeoutSeconds: 60
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
networkPolicy:
  enabled: false
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: catalog}}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
extraArgs: []
extraEnv: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
