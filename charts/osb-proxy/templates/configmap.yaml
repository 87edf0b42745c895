{{- if not .Values.brokers }}
{{- fail "there is no broker to serve: pass --set brokers.NAME.url=URL" }}
{{- end }}
{{- $mounts := dict }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "osb-proxy.metadata" . | nindent 2 }}
data:
  {{- range $name, $broker := .Values.brokers }}
  {{- $mount := include "osb-proxy.mount" (list $name $broker) | default "/" }}
  {{- if hasKey $mounts $mount }}
  {{- fail (printf "brokers %s and %s are both mounted at %s" (get $mounts $mount) $name $mount) }}
  {{- end }}
  {{- $_ := set $mounts $mount $name }}
  {{- include "osb-proxy.checkBroker" (list $ $name $broker $mount) }}
  {{- $file := set (set (omit $broker "registration") "name" $name) "mount" $mount }}
  {{- $registration := include "osb-proxy.registeredAs" (list $ $name $broker) }}
  {{- if ne $registration $name }}{{ $_ := set $file "registered_as" $registration }}{{ end }}
  {{ $name }}.yaml: |
    {{- toYaml $file | nindent 4 }}
  {{- end }}
