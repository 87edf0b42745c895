{{- if include "osb-proxy.inCluster" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "osb-proxy.globalName" . }}
  labels:
    {{- include "osb-proxy.labels" . | nindent 4 }}
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [serviceinstances]
    verbs: [get, list, watch]
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterservicebrokers, servicebrokers]
    verbs: [list, watch]
  {{- if include "osb-proxy.webhook" . }}
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterserviceclasses, clusterserviceplans, serviceclasses, serviceplans]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "osb-proxy.globalName" . }}
  labels:
    {{- include "osb-proxy.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "osb-proxy.globalName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "osb-proxy.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
