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

{{/* What the proxy's pod and the test's pod have in common. */}}
{{- define "osb-proxy.pod" -}}
automountServiceAccountToken: false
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
