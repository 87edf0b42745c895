{{/* Takes (list $ name broker mount), and fails on the mistakes that would otherwise stop the pod from starting. */}}
{{- define "osb-proxy.checkBroker" -}}
{{- $ := index . 0 }}{{ $key := print "brokers." (index . 1) }}{{ $broker := index . 2 }}{{ $mount := index . 3 }}
{{- if not (regexMatch `^https?://[^/@?#\s]+(/[^?#\s]*)?$` $broker.url) }}
{{- fail (print $key ".url is not an http or https URL without credentials or a query") }}
{{- end }}
{{- if regexMatch `^https?://[^/]+.*/v2/*$` $broker.url }}
{{- fail (print $key ".url must be the broker's base URL, without /v2") }}
{{- end }}
{{- if or (not (regexMatch `^(/|(/[\w~-][\w.~-]*)+)$` $mount)) (hasPrefix "/v2/" (print $mount "/")) }}
{{- fail (print $key ".mount must be a path such as /azure, and not /v2") }}
{{- end }}
{{- if and (dig "auth" "broker" "" $broker) (not (dig "auth" "clients" "" $broker)) }}
{{- fail (print $key ".auth.broker needs auth.clients; otherwise anyone who reaches the proxy acts with the broker's credentials") }}
{{- end }}
{{- $start := toDate "2006" "2000" }}
{{- if (mustDateModify (dig "retry" "window" "0s" $broker) $start).After (dateModify "5m" $start) }}
{{- fail (print $key ".retry.window must be at most 5m; platforms hang up after about 60s") }}
{{- end }}
{{- if and $broker.registered_as (dig "registration" "enabled" false $broker) }}
{{- fail (print $key ".registered_as is for an existing registration; name a new one with registration.name") }}
{{- end }}
{{- range regexFindAll `_file":"[^"]*` (toJson $broker) -1 }}
{{- $path := trimPrefix `_file":"` . }}
{{- if not (or (and (hasPrefix "/secrets/" $path) (has (base (dir $path)) $.Values.secrets)) (hasPrefix "/etc/" $path)) }}
{{- fail (printf "%s names the file %s: use /secrets/NAME/KEY, and list the Secret NAME under secrets" $key $path) }}
{{- end }}
{{- end }}
{{- end -}}
