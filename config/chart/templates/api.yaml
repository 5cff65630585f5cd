{{- if include "inforce.servesApi" . -}}
apiVersion: v1
kind: Service
{{ include "inforce.metadata" (list . "-api" true) }}
spec:
  selector: {{ include "inforce.selector" . }}
  ports:
  - {name: https, port: 443, targetPort: api}
{{- if eq .Values.tls.source "generated" }}
{{- include "inforce.generateTls" . }}
---
apiVersion: v1
kind: Secret
{{ include "inforce.metadata" (list . "-tls" true) }}
type: kubernetes.io/tls
data: {{ toJson .tls }}
{{- else if eq .Values.tls.source "certManager" }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "inforce.metadata" (list . "" true) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "inforce.metadata" (list . "" true) }}
spec:
  secretName: {{ include "inforce.tlsSecret" . | quote }}
  dnsNames: ["{{ .Release.Name }}-api.{{ .Release.Namespace }}.svc"]
  issuerRef: {name: {{ .Release.Name | quote }}}
{{- end }}
{{- end }}
