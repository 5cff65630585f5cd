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
{{- $guarded := dict "rbac.authorization.k8s.io" "roles, clusterroles, rolebindings, clusterrolebindings" "networking.k8s.io" "networkpolicies" "security.istio.io" "peerauthentications, authorizationpolicies, requestauthentications" }}
{{- /* A write to either subresource can change a Namespace's labels. */}}
{{- $others := dict "" "namespaces, namespaces/status, namespaces/finalize" "kyverno.io" "clusterpolicies, policies, policyexceptions" "policies.kyverno.io" "'*'" "inforce.dev" "executors, guardrails" }}
{{- $writes := dict "name" "validate" "operations" "CREATE, UPDATE" "resources" (merge $others $guarded) "failurePolicy" .Values.webhook.failurePolicy }}
{{- $deletes := dict "name" "deletes" "operations" "DELETE" "resources" $guarded "failurePolicy" (default "Ignore" .Values.webhook.deleteFailurePolicy) }}
webhooks:
{{- range $webhook := list $writes $deletes }}
- name: {{ .name }}.inforce.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .failurePolicy }}
  timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
  clientConfig:
    service: {name: "{{ $.Release.Name }}-api", namespace: {{ $.Release.Namespace | quote }}, path: /validate}
    {{- if and $isGenerated $held }}
    caBundle: {{ $held }}
    {{- else if eq $.Values.tls.source "secret" }}
    caBundle: {{ required "tls.caBundle is needed when tls.source is secret" $.Values.tls.caBundle | b64enc }}
    {{- end }}
  # Nothing that inforce needs in order to run ever passes through it.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ $.Release.Namespace | quote }}]}
  matchConditions:
  - name: not-its-own-rights
    expression: >-
      !(request.resource.resource in ['clusterroles', 'clusterrolebindings'] && request.?name.orValue('') in
      ['{{ $.Release.Name }}', '{{ $.Release.Name }}-view', '{{ $.Release.Name }}-edit', '{{ $.Release.Name }}-certificate'])
  {{- if eq .name "validate" }}
  # So that not even failurePolicy Fail can keep a namespace from going.
  - name: subresource-only-with-new-labels
    expression: request.?subResource.orValue('') == '' || object.metadata.?labels != oldObject.metadata.?labels
  {{- end }}
  rules:
  {{- range $group, $names := .resources }}
  - apiGroups: [{{ quote $group }}]
    apiVersions: ["*"]
    operations: [{{ $webhook.operations }}]
    resources: [{{ $names }}]
  {{- end }}
{{- end }}
{{- end }}
