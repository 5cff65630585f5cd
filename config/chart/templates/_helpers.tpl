{{- define "inforce.selector" -}}
{app.kubernetes.io/name: inforce, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}

{{/* Takes the root, a suffix for the name, and whether the object is namespaced. */}}
{{- define "inforce.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ print $root.Release.Name (index . 1) | quote }}
  {{- if index . 2 }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
{{- end }}

{{- define "inforce.servesApi" -}}
{{- if or .Values.reviews.enabled .Values.webhook.enabled }}true{{ end }}
{{- end }}

{{- define "inforce.tlsSecret" -}}
{{- if eq .Values.tls.source "secret" }}
{{- required "tls.secretName is needed when tls.source is secret" .Values.tls.secretName }}
{{- else }}
{{- .Release.Name }}-tls
{{- end }}
{{- end }}

{{/* Puts the generated certificate in .tls, once, so that the Secret and the webhook agree. */}}
{{- define "inforce.generateTls" -}}
{{- if not .tls }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "inforce.tlsSecret" .)).data }}
{{- if not $kept }}
{{- $host := printf "%s-api.%s.svc" .Release.Name .Release.Namespace }}
{{- $ca := genCA "inforce" 3650 }}
{{- $leaf := genSignedCert "inforce" nil (list $host) 3650 $ca }}
{{- $kept = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $_ := set . "tls" $kept }}
{{- end }}
{{- end }}
