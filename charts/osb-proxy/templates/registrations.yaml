{{- range $name, $broker := .Values.brokers }}
{{- $r := $broker.registration | default dict }}
{{- if $r.enabled }}
{{- $namespaced := eq ($r.kind | default "") "ServiceBroker" }}
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: {{ $r.kind | default "ClusterServiceBroker" }}
metadata:
  name: {{ $r.name | default $name | quote }}
  {{- if $namespaced }}
  namespace: {{ $r.namespace | default $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "osb-proxy.labels" $ | nindent 4 }}
  annotations: # Deleting a registration deletes its classes and plans.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  url: {{ include "osb-proxy.url" (list $ $name $broker) | quote }}
  {{- with $r.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
  {{- with $r.authSecret }}
  authInfo:
    {{ .type | default "basic" }}:
      secretRef:
        name: {{ quote .name }}
        {{- if not $namespaced }}
        namespace: {{ .namespace | default $.Release.Namespace | quote }}
        {{- end }}
  {{- end }}
{{- end }}
{{- end }}
