{{- if .Values.webhook.enabled }}
{{- $isGenerated := eq .Values.tls.source "generated" }}
{{- $keeper := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-certificate") }}
{{- if and (not $isGenerated) (dig "spec" "replicas" 0 $keeper) }}
{{- fail (printf "to change tls.source, first run `kubectl -n %s scale deployment/%s-certificate --replicas 0`, and on Helm 4 add --force-conflicts" .Release.Namespace .Release.Name) }}
{{- end }}
{{- /* A generated caBundle is set in the cluster, and is left out here. But Helm removes a field that the last revision
had, so a release that ever held one goes on holding the cluster's. */}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" .Release.Name }}
{{- $held := "" }}
{{- if and $live (not (dig "metadata" "annotations" "inforce.dev/ca-bundle" "" $live)) }}
{{- $held = (first $live.webhooks).clientConfig.caBundle }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "inforce.metadata" (list . "" false) }}
  {{- if eq .Values.tls.source "certManager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ .Release.Name }}
  {{- else if and $isGenerated (not $held) }}
  annotations:
    inforce.dev/ca-bundle: injected
  {{- end }}
webhooks:
- name: validate.inforce.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .Values.webhook.failurePolicy }}
  timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
  clientConfig:
    service: {name: "{{ .Release.Name }}-api", namespace: {{ .Release.Namespace | quote }}, path: /validate}
    {{- if and $isGenerated $held }}
    caBundle: {{ $held }}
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
  {{- $resources := dict "" "namespaces" "rbac.authorization.k8s.io" "roles, clusterroles, rolebindings, clusterrolebindings" "networking.k8s.io" "networkpolicies" "security.istio.io" "peerauthentications, authorizationpolicies, requestauthentications" "kyverno.io" "clusterpolicies, policies, policyexceptions" "policies.kyverno.io" "'*'" "inforce.dev" "executors, guardrails" }}
  {{- range $group, $names := $resources }}
  - apiGroups: [{{ quote $group }}]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [{{ $names }}]
  {{- end }}
{{- end }}
