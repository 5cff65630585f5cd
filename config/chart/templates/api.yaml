{{- if include "inforce.servesApi" . -}}
apiVersion: v1
kind: Service
{{ include "inforce.metadata" (list . "-api" true) }}
spec:
  selector: {{ include "inforce.selector" . }}
  ports:
  - {name: https, port: 443, targetPort: api}
{{- if eq .Values.tls.source "certManager" }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "inforce.metadata" (list . "" true) }}
spec:
  selfSigned: {}
---
# An authority that outlasts the certificate, so that a renewal changes nothing that clients trust.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "inforce.metadata" (list . "-authority" true) }}
spec:
  secretName: "{{ .Release.Name }}-authority"
  commonName: inforce CA
  isCA: true
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: {{ .Release.Name | quote }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "inforce.metadata" (list . "-authority" true) }}
spec:
  ca: {secretName: "{{ .Release.Name }}-authority"}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "inforce.metadata" (list . "" true) }}
spec:
  secretName: {{ include "inforce.tlsSecret" . | quote }}
  commonName: inforce
  dnsNames: {{ include "inforce.dnsNames" . }}
  issuerRef: {name: "{{ .Release.Name }}-authority"}
{{- end }}
{{- end }}
