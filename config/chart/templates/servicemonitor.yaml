{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "inforce.metadata" (list . "" true) }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{ include "inforce.selector" . }}
  endpoints:
  # Keeps the namespace label of per-namespace series.
  - {port: metrics, honorLabels: true}
{{- end }}
