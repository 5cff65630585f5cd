{{/* An upgrade with --reuse-values has none of the values that are newer than its release, so those have their
defaults in the templates too. */}}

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

{{/* Every name by which the Service is reached, as a JSON list. */}}
{{- define "inforce.dnsNames" -}}
{{- $service := printf "%s-api" .Release.Name }}
{{- $inNamespace := printf "%s.%s" $service .Release.Namespace }}
{{- $full := printf "%s.svc.%s" $inNamespace (.Values.clusterDomain | default "cluster.local") }}
{{- list $service $inNamespace (print $inNamespace ".svc") $full | toJson }}
{{- end }}

{{/* Takes two maps. The second's keys replace the first's, even with false. */}}
{{- define "inforce.overlay" -}}
{{- $result := index . 0 }}
{{- range $key, $value := index . 1 }}{{ $_ := set $result $key $value }}{{ end }}
{{- toYaml $result }}
{{- end }}

{{/* Takes a map, and writes those of its fields that are not empty. */}}
{{- define "inforce.unlessEmpty" -}}
{{- $fields := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $fields $key $value }}{{ end }}{{ end }}
{{- with $fields }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Takes the root and the pod's selector. */}}
{{- define "inforce.podMetadata" -}}
{{- $values := (index . 0).Values }}
{{- $labels := merge (fromYaml (index . 1)) ($values.podLabels | default dict) }}
{{- include "inforce.unlessEmpty" (dict "labels" $labels "annotations" $values.podAnnotations) }}
{{- end }}

{{/* What every pod of the release has. No UID is named, so that OpenShift can choose one. */}}
{{- define "inforce.pod" -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $context := include "inforce.overlay" (list $restricted .Values.podSecurityContext) | fromYaml }}
{{- include "inforce.unlessEmpty" (dict
  "securityContext" $context
  "imagePullSecrets" .Values.image.pullSecrets
  "nodeSelector" .Values.nodeSelector
  "tolerations" .Values.tolerations
  "priorityClassName" .Values.priorityClassName) }}
{{- end }}

{{/* What every container of the release has. */}}
{{- define "inforce.container" -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $image . }}{{ end }}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- include "inforce.unlessEmpty" (dict
  "image" $image
  "imagePullPolicy" .Values.image.pullPolicy
  "env" .Values.extraEnv
  "securityContext" (include "inforce.overlay" (list $restricted .Values.securityContext) | fromYaml)) }}
{{- end }}

{{/* Not empty if Executors are derived from Flux and Argo CD. An upgrade with --reuse-values has no gitops. */}}
{{- define "inforce.derives" -}}
{{- if dig "executors" true (default dict .Values.gitops) }}true{{ end }}
{{- end }}
