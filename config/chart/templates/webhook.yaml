{{- if .Values.webhook.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "inforce.metadata" (list . "" false) }}
  {{- if eq .Values.tls.source "certManager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ .Release.Name }}
  {{- end }}
webhooks:
- name: validate.inforce.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .Values.webhook.failurePolicy }}
  timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
  clientConfig:
    service: {name: "{{ .Release.Name }}-api", namespace: {{ .Release.Namespace | quote }}, path: /validate}
    {{- if eq .Values.tls.source "generated" }}
    {{- /* It is set in the cluster. An older chart set it here, so Helm would remove it if it were left out. */}}
    {{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" .Release.Name }}
    {{- with (first ($live.webhooks | default list)) }}{{ with .clientConfig.caBundle }}
    caBundle: {{ . }}
    {{- end }}{{ end }}
    {{- else if eq .Values.tls.source "secret" }}
    caBundle: {{ required "tls.caBundle is needed when tls.source is secret" .Values.tls.caBundle | b64enc }}
    {{- end }}
  # Nothing that inforce needs in order to run ever passes through it.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
  matchConditions:
  - name: not-its-own-rights
    expression: >-
      !(request.resource.resource in ['clusterroles', 'clusterrolebindings'] && request.?name.orValue('') in
      ['{{ .Release.Name }}', '{{ .Release.Name }}-view', '{{ .Release.Name }}-edit', '{{ .Release.Name }}-certificate'])
  # Deletes are left out, so that not even failurePolicy Fail can block one.
  rules:
  {{- $resources := dict "" "namespaces" "rbac.authorization.k8s.io" "roles, clusterroles, rolebindings, clusterrolebindings" "security.istio.io" "peerauthentications" "kyverno.io" "clusterpolicies, policies, policyexceptions" "policies.kyverno.io" "'*'" "inforce.dev" "executors, guardrails" }}
  {{- range $group, $names := $resources }}
  - apiGroups: [{{ quote $group }}]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [{{ $names }}]
  {{- end }}
{{- end }}
