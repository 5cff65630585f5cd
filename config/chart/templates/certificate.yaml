{{- if and (include "inforce.servesApi" .) (eq .Values.tls.source "generated") -}}
{{- $name := printf "%s-certificate" .Release.Name }}
{{- $secret := include "inforce.tlsSecret" . }}
{{- $authority := printf "%s-ca" .Release.Name }}
{{- $selector := dict "app.kubernetes.io/name" "inforce-certificate" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
{{- $older := lookup "v1" "Secret" .Release.Namespace $secret -}}
apiVersion: v1
kind: ServiceAccount
{{ include "inforce.metadata" (list . "-certificate" true) }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" $older) "Helm" }}
---
# An older chart made this certificate, and its clients trust no other. Delete the Secret to get a new one.
apiVersion: v1
kind: Secret
{{ include "inforce.metadata" (list . "-tls" true) }}
type: kubernetes.io/tls
data: {{ toJson $older.data }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "inforce.metadata" (list . "-certificate" true) }}
rules:
# Where owner references are guarded, as on OpenShift, setting one takes delete.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ list $secret $authority | toJson }}
  verbs: [get, create, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ quote $name }}]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "inforce.metadata" (list . "-certificate" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: {{ $account }}
{{- if .Values.webhook.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "inforce.metadata" (list . "-certificate" false) }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ .Release.Name | quote }}]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "inforce.metadata" (list . "-certificate" false) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: {{ $account }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "inforce.metadata" (list . "-certificate" true) }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      {{- include "inforce.podMetadata" (list . $selector) | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "inforce.pod" . | nindent 6 }}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity: {nodeAffinity: {{ toJson . }}}
      {{- end }}
      containers:
      - name: certificate
        {{- include "inforce.container" . | nindent 8 }}
        args:
        - keep-certificate
        - --log-format={{ .Values.logFormat }}
        - --secret={{ $secret }}
        - --authority-secret={{ $authority }}
        - --owner={{ $name }}
        {{- if .Values.webhook.enabled }}
        - --webhook={{ .Release.Name }}
        {{- end }}
        {{- range include "inforce.dnsNames" . | fromJsonArray }}
        - --name={{ . }}
        {{- end }}
        resources:
          {{- $small := dict "requests" (dict "cpu" "5m" "memory" "16Mi") "limits" (dict "memory" "64Mi") }}
          {{- .Values.tls.resources | default $small | toYaml | nindent 10 }}
{{- end }}
