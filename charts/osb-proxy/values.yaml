# No image is published. Build one and push it where the cluster can pull it (docs/kubernetes.md).
image:
  repository: osb-proxy
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# At least one. Each key is a broker's name, and its value that broker's file (docs/configuration.md),
# except that mount defaults to /<name>. Changes are picked up without a restart.
brokers: {}
#  azure:
#    url: https://osba.osba.svc
#    registered_as: osba # Its registration, whose caBundle is trusted. Default: the broker's name.
#    # Only for a broker that is not registered yet. Uninstalling the chart leaves it in place.
#    registration:
#      enabled: true
#      kind: ClusterServiceBroker # Or ServiceBroker.
#      name: azure                # Default: the broker's name.
#      namespace: shop            # Of a ServiceBroker. Default: the release's.
#      authSecret: {name: osba-auth, namespace: osba, type: basic} # Or bearer.
#      caBundle: ""               # PEM, for the proxy's certificate.

# Work with Service Catalog: proof from ServiceInstances, Events, and following registrations.
cluster:
  enabled: auto # true, false, or auto: where Service Catalog's API is served.
  webhook: true # Deny edits that the proxy would refuse, and keep attached registrations trusting it. Fails open.

# Existing Secrets to mount. Key KEY of Secret NAME is the file /secrets/NAME/KEY.
secrets: []

# More than one needs postgres.
replicaCount: 1

# The embedded store and its fingerprint key. The claim is kept when the release is uninstalled.
persistence:
  existingClaim: ""
  storageClass: "" # Default: the cluster's.
  size: 1Gi

# An existing Secret with a PostgreSQL URL. It replaces the volume.
postgres:
  existingSecret: ""
  key: url

# An existing Secret with the fingerprint key; required with postgres. The chart never makes one,
# because rendering it again would make another.
fingerprintKey:
  existingSecret: ""
  key: key

# An existing kubernetes.io/tls Secret, to serve TLS on service.port. Without one, that port is plain
# HTTP, and in a cluster service.tlsPort serves TLS with a certificate that the chart makes.
tls:
  existingSecret: ""
  caKey: ca.crt # What `helm test` and `attach` trust. For a self-signed certificate, use tls.crt.

service:
  port: 8080
  tlsPort: 8443
  metricsPort: 8081

# The pod's grace period is both of these and 10 s more.
drain:
  delaySeconds: 5
  timeoutSeconds: 60

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi} # GOMEMLIMIT is set to 80% of a limit in Mi or Gi.

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Made when replicaCount is more than one.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Who may send OSB traffic, besides `helm test`, and who may scrape. An empty list is nobody.
  # Kubernetes 1.20 does not set these two labels by itself. The webhook's port is open to all.
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: catalog}}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

extraArgs: []
extraEnv: [] # Such as HTTPS_PROXY or OTEL_EXPORTER_OTLP_ENDPOINT.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {} # Default with replicas: prefer separate nodes.
priorityClassName: ""
