{{- define "osb-proxy.name" -}}
{{- ternary .Release.Name (printf "%s-osb-proxy" .Release.Name) (contains "osb-proxy" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "osb-proxy.selector" -}}
app.kubernetes.io/name: osb-proxy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "osb-proxy.labels" -}}
{{ include "osb-proxy.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "osb-proxy.metadata" -}}
name: {{ include "osb-proxy.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "osb-proxy.labels" . | nindent 2 }}
{{- end -}}

{{/* Takes (list name broker). The root mount is "". */}}
{{- define "osb-proxy.mount" -}}
{{- with (index . 1).mount | default (index . 0) | trimAll "/" }}/{{ . }}{{ end -}}
{{- end -}}

{{/* Takes (list $ name broker), and gives the URL to register. */}}
{{- define "osb-proxy.url" -}}
{{- $ := first . -}}
{{ ternary "https" "http" (not (empty $.Values.tls.existingSecret)) }}://{{ include "osb-proxy.name" $ }}.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}{{ include "osb-proxy.mount" (rest .) }}
{{- end -}}

{{/* Takes (list $ name broker), and gives its registration as NAME or NAMESPACE/NAME. */}}
{{- define "osb-proxy.registeredAs" -}}
{{- $broker := index . 2 }}{{ $r := $broker.registration | default dict }}
{{- if $broker.registered_as }}{{ $broker.registered_as }}
{{- else }}
{{- if eq ($r.kind | default "") "ServiceBroker" }}{{ $r.namespace | default (first .).Release.Namespace }}/{{ end }}
{{- $r.name | default (index . 1) }}
{{- end }}
{{- end -}}

{{/* The next three give "true" or nothing. `helm upgrade --reuse-values` may leave their values out. */}}
{{- define "osb-proxy.inCluster" -}}
{{- $enabled := dig "enabled" "auto" (.Values.cluster | default dict) | toString }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "servicecatalog.k8s.io/v1beta1")) }}true{{ end }}
{{- end -}}

{{- define "osb-proxy.webhook" -}}
{{- if dig "webhook" true (.Values.cluster | default dict) }}{{ include "osb-proxy.inCluster" . }}{{ end }}
{{- end -}}

{{/* Whether service.tlsPort is served, with the chart's own certificate. */}}
{{- define "osb-proxy.ownTLS" -}}
{{- if not .Values.tls.existingSecret }}{{ include "osb-proxy.inCluster" . }}{{ end }}
{{- end -}}

{{- define "osb-proxy.tlsPort" -}}
{{- .Values.service.tlsPort | default 8443 }}
{{- end -}}

{{/* The name of the objects that have no namespace. */}}
{{- define "osb-proxy.globalName" -}}
{{ include "osb-proxy.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{/* What the proxy's pod and the test's pod have in common. */}}
{{- define "osb-proxy.pod" -}}
enableServiceLinks: false # They would be OSB_PROXY_* variables.
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "osb-proxy.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
