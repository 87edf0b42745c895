{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "osb-proxy.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}{{ if include "osb-proxy.ownTLS" . }}, {port: 8443}{{ end }}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: osb-proxy-test, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
    {{- if include "osb-proxy.webhook" . }}
    - ports: [{port: 9443}] # No selector matches the API server.
    {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 8081}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
