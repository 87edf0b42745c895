{{- /* Asks for each broker's catalog through the Service. A 401 will do: it shows the way is open. */}}
{{- $name := printf "%s-test" (include "osb-proxy.name" .) }}
{{- define "osb-proxy.testMetadata" -}}
name: {{ include "osb-proxy.name" . }}-test
namespace: {{ .Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: osb-proxy-test
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
annotations:
  helm.sh/hook: test
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "osb-proxy.testMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
data:
  {{- range $broker, $values := .Values.brokers }}
  {{ $broker }}.yaml: |
    name: {{ quote $broker }}
    mount: {{ include "osb-proxy.mount" (list $broker $values) | default "/" | quote }}
    url: {{ include "osb-proxy.url" (list $ $broker $values) | quote }}
    {{- if $.Values.tls.existingSecret }}
    tls: {ca_file: /etc/osb-proxy/trust/ca.crt}
    {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "osb-proxy.testMetadata" . | nindent 2 }}
spec:
  {{- include "osb-proxy.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: check
      {{- include "osb-proxy.container" . | nindent 6 }}
      args: [check, --connect, --config=/etc/osb-proxy/test]
      volumeMounts:
        - {name: test, mountPath: /etc/osb-proxy/test, readOnly: true}
        {{- if .Values.tls.existingSecret }}
        - {name: trust, mountPath: /etc/osb-proxy/trust, readOnly: true}
        {{- end }}
  volumes:
    - name: test
      configMap: {name: {{ $name }}}
    {{- with .Values.tls.existingSecret }}
    - name: trust
      secret:
        secretName: {{ quote . }}
        items: [{key: {{ quote $.Values.tls.caKey }}, path: ca.crt}]
    {{- end }}
