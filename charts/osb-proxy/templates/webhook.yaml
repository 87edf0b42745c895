{{- /* The certificate is in this file because the webhook's caBundle must come from the same rendering. */}}
{{- if or (include "osb-proxy.webhook" .) (include "osb-proxy.ownTLS" .) }}
{{- $name := include "osb-proxy.name" . }}
{{- $secret := print $name "-certificate" }}
{{- $files := (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $files }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := genCA "osb-proxy" 36500 }}
{{- $certificate := genSignedCert $name nil (list $host (print $host ".cluster.local")) 36500 $ca }}
{{- $files = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "osb-proxy.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep # Registrations may trust it.
data: {{ toJson $files }}
{{- if include "osb-proxy.webhook" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "osb-proxy.globalName" . }}
  labels:
    {{- include "osb-proxy.labels" . | nindent 4 }}
webhooks:
  - name: {{ $name }}.{{ .Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 9443, path: /instances}
      caBundle: {{ get $files "ca.crt" }}
    rules:
      - apiGroups: [servicecatalog.k8s.io]
        apiVersions: [v1beta1]
        resources: [serviceinstances]
        operations: [UPDATE]
---
# Keeps the proxy's authority in the caBundle of a registration that attach has pointed at it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "osb-proxy.globalName" . }}
  labels:
    {{- include "osb-proxy.labels" . | nindent 4 }}
webhooks:
  - name: {{ $name }}.{{ .Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 9443, path: /registrations}
      caBundle: {{ get $files "ca.crt" }}
    objectSelector:
      matchLabels: {osb-proxy/attached: "true"}
    rules:
      - apiGroups: [servicecatalog.k8s.io]
        apiVersions: [v1beta1]
        resources: [clusterservicebrokers, servicebrokers]
        operations: [UPDATE]
{{- end }}
{{- end }}
