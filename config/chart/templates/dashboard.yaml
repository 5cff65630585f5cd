{{- if (.Values.dashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "inforce.metadata" (list . "-dashboard" true) }}
    {{- .Values.dashboard.labels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  inforce.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
