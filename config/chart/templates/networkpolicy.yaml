{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "inforce.metadata" (list . "" true) }}
spec:
  podSelector:
    matchLabels: {{ include "inforce.selector" . }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: metrics}]
    from:
    - namespaceSelector: {{ toJson .Values.networkPolicy.metricsFrom }}
  # The API server calls the webhook from an address that no selector can name.
  - ports: [{port: api}]
{{- end }}
