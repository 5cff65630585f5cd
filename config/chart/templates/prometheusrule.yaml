{{- if (.Values.prometheusRule).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "inforce.metadata" (list . "" true) }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
