{{- if (.Values.dashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "inforce.metadata" (list . "-dashboard" true) }}
{{- include "inforce.overlay" (list (dict "grafana_dashboard" "1") .Values.dashboard.labels) | nindent 4 }}
data:
  inforce.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
