{{- $shared := .Values.postgres.existingSecret }}
{{- $replicated := gt (int .Values.replicaCount) 1 }}
{{- $inCluster := include "osb-proxy.inCluster" . }}
{{- $webhook := include "osb-proxy.webhook" . }}
{{- $ownTLS := include "osb-proxy.ownTLS" . }}
{{- if and $replicated (not $shared) }}
{{- fail "the embedded store is for one replica: set postgres.existingSecret, or replicaCount to 1" }}
{{- end }}
{{- if and $shared (not .Values.fingerprintKey.existingSecret) }}
{{- fail "postgres needs fingerprintKey.existingSecret, a Secret that outlives the release; see docs/kubernetes.md" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # The embedded store takes one process at a time, so its pod ends before the next starts.
  strategy:
    {{- if $shared }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "osb-proxy.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "osb-proxy.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "osb-proxy.pod" . | nindent 6 }}
      automountServiceAccountToken: {{ not (empty $inCluster) }}
      serviceAccountName: {{ if $inCluster }}{{ include "osb-proxy.name" . }}{{ else }}default{{ end }}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else if $replicated }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "osb-proxy.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: osb-proxy
          {{- include "osb-proxy.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/osb-proxy/brokers
            - --listen=:8080
            - --metrics-listen=:8081
            - --drain-delay={{ .Values.drain.delaySeconds }}s
            - --drain-timeout={{ .Values.drain.timeoutSeconds }}s
            {{- if .Values.tls.existingSecret }}
            - --tls-cert-file=/etc/osb-proxy/tls/tls.crt
            - --tls-key-file=/etc/osb-proxy/tls/tls.key
            {{- end }}
            {{- if $inCluster }}
            - --in-cluster
            {{- end }}
            {{- if $ownTLS }}
            - --tls-listen=:8443
            - --tls-cert-file=/etc/osb-proxy/certificate/tls.crt
            - --tls-key-file=/etc/osb-proxy/certificate/tls.key
            {{- end }}
            {{- if $webhook }}
            - --webhook-listen=:9443
            - --webhook-cert-file=/etc/osb-proxy/certificate/tls.crt
            - --webhook-key-file=/etc/osb-proxy/certificate/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # The store is named in the environment, so that commands run with kubectl exec need no flags.
          env:
            - {name: OSB_PROXY_DATA_DIR, value: /data}
            {{- if $shared }}
            - {name: OSB_PROXY_POSTGRES_URL_FILE, value: "/etc/osb-proxy/postgres/{{ .Values.postgres.key }}"}
            {{- end }}
            {{- if .Values.fingerprintKey.existingSecret }}
            - {name: OSB_PROXY_KEY_FILE, value: "/etc/osb-proxy/key/{{ .Values.fingerprintKey.key }}"}
            {{- end }}
            {{- with regexFind `^\d+[MG]i$` (dig "limits" "memory" "" .Values.resources | toString) }}
            - {name: GOMEMLIMIT, value: "{{ div (mul (regexFind `\d+` .) (ternary 1024 1 (hasSuffix "Gi" .)) 8) 10 }}MiB"}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: osb, containerPort: 8080, protocol: TCP}
            - {name: metrics, containerPort: 8081, protocol: TCP}
            {{- if $ownTLS }}
            - {name: osb-tls, containerPort: 8443, protocol: TCP}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443, protocol: TCP}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 150 # A replica may wait two minutes for another's migration.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          {{- /* Each is a volume's name, its path, and its Secret. */}}
          {{- $secrets := list }}
          {{- $certificate := and (or $ownTLS $webhook) (printf "%s-certificate" (include "osb-proxy.name" .)) }}
          {{- range $name, $secret := dict "certificate" $certificate "postgres" $shared "key" .Values.fingerprintKey.existingSecret "tls" .Values.tls.existingSecret }}
          {{- if $secret }}{{ $secrets = append $secrets (list $name (print "/etc/osb-proxy/" $name) $secret) }}{{ end }}
          {{- end }}
          {{- range $i, $secret := .Values.secrets }}
          {{- $secrets = append $secrets (list (print "secret-" $i) (print "/secrets/" $secret) $secret) }}
          {{- end }}
          volumeMounts:
            - {name: brokers, mountPath: /etc/osb-proxy/brokers, readOnly: true}
            - {name: data, mountPath: /data}
            {{- range $secrets }}
            - {name: {{ first . }}, mountPath: {{ index . 1 | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: brokers
          configMap: {name: {{ include "osb-proxy.name" . }}}
        - name: data
        {{- if $shared }}
          emptyDir: {} # For the journal of changes made while PostgreSQL is down.
        {{- else }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default (include "osb-proxy.name" .) | quote }}}
        {{- end }}
        {{- range $secrets }}
        - name: {{ first . }}
          secret: {secretName: {{ last . | quote }}, defaultMode: 288} # 0440
        {{- end }}
