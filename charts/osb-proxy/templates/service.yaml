apiVersion: v1
kind: Service
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "osb-proxy.selector" . | nindent 4 }}
  ports:
    - {name: osb, port: {{ .Values.service.port }}, targetPort: osb}
    - {name: metrics, port: {{ .Values.service.metricsPort }}, targetPort: metrics}
