{{- $name := include "osb-proxy.name" . }}
{{- $ownTLS := include "osb-proxy.ownTLS" . }}
{{- /* Without lookup, as under Argo CD, each rendering makes a new certificate, so no registration may rely on it. */}}
{{- $certificateLasts := and $ownTLS (lookup "v1" "Namespace" "" "kube-system") }}
{{- $routes := dict }}
{{- range $broker, $values := .Values.brokers }}
{{- $route := dict "brokerURL" $values.url "url" (include "osb-proxy.url" (list $ $broker $values)) }}
{{- if $.Values.tls.existingSecret }}
{{- $route = merge (dict "tlsSecret" $.Values.tls.existingSecret "caKey" $.Values.tls.caKey) $route }}
{{- else if $certificateLasts }}
{{- $url := printf "https://%s.%s.svc:%s%s" $name $.Release.Namespace (include "osb-proxy.tlsPort" $) (include "osb-proxy.mount" (list $broker $values)) }}
{{- $route = merge (dict "url" $url "tlsSecret" (print $name "-certificate") "caKey" "ca.crt") $route }}
{{- end }}
{{- $_ := set $routes (include "osb-proxy.registeredAs" (list $ $broker $values)) $route }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
  annotations:
    osb-proxy/routes: {{ toJson $routes | quote }} # For osb-proxy attach.
spec:
  selector:
    {{- include "osb-proxy.selector" . | nindent 4 }}
  ports: # Kubernetes 1.20 needs each protocol for a server-side apply.
    - {name: osb, port: {{ .Values.service.port }}, targetPort: osb, protocol: TCP}
    - {name: metrics, port: {{ .Values.service.metricsPort }}, targetPort: metrics, protocol: TCP}
    {{- if $ownTLS }}
    - {name: osb-tls, port: {{ include "osb-proxy.tlsPort" . }}, targetPort: osb-tls, protocol: TCP}
    {{- end }}
    {{- if include "osb-proxy.webhook" . }}
    - {name: webhook, port: 9443, targetPort: webhook, protocol: TCP}
    {{- end }}
