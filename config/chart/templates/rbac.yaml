apiVersion: v1
kind: ServiceAccount
{{ include "inforce.metadata" (list . "" true) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "inforce.metadata" (list . "" false) }}
rules:
- apiGroups: [""]
  resources: [namespaces, services, serviceaccounts, pods, replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch]
# Other engines' network policies are read only to say where they make an answer unknown.
- apiGroups: [policy.networking.k8s.io]
  resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies]
  verbs: [list, watch]
- apiGroups: [cilium.io]
  resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies]
  verbs: [list, watch]
- apiGroups: [crd.projectcalico.org, projectcalico.org]
  resources: [networkpolicies, globalnetworkpolicies]
  verbs: [list, watch]
- apiGroups: [crd.antrea.io]
  resources: [networkpolicies, clusternetworkpolicies]
  verbs: [list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, clusterroles, rolebindings, clusterrolebindings]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources:
  {{- range list "validating" "mutating" }}
  - {{ . }}admissionpolicies
  - {{ . }}admissionpolicybindings
  - {{ . }}webhookconfigurations
  {{- end }}
  verbs: [list, watch]
- apiGroups: [security.istio.io]
  resources: [peerauthentications, authorizationpolicies, requestauthentications]
  verbs: [list, watch]
- apiGroups: [kyverno.io]
  resources: [clusterpolicies, policies, policyexceptions]
  verbs: [list, watch]
- apiGroups: [policies.kyverno.io]
  resources:
  - policyexceptions
  {{- range list "validating" "mutating" "generating" "imagevalidating" "deleting" }}
  - {{ . }}policies
  - namespaced{{ . }}policies
  {{- end }}
  verbs: [list, watch]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [list, watch]
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [list, watch]
- apiGroups: [argoproj.io]
  resources: [applications, appprojects]
  verbs: [list, watch]
# By name, and not in a Role, because the namespaces of Istio, Kyverno and Argo CD may not exist yet.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [istio{{ if ne .Values.istio.revision "default" }}-{{ .Values.istio.revision }}{{ end }}, {{ default "kyverno" .Values.kyverno.configMap | quote }}, argocd-cm, argocd-cmd-params-cm]
  verbs: [list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [inforce.dev]
  resources: [effectivepolicies, executors, guardrails]
  verbs: [list, watch]
- apiGroups: [inforce.dev]
  resources: [effectivepolicies]
  verbs: [create, patch]
- apiGroups: [inforce.dev]
  resources: [effectivepolicies/status, executors/status, guardrails/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- $derives := include "inforce.derives" . }}
- apiGroups: [inforce.dev]
  resources: [executors]
  verbs: [{{ if or $derives .Values.hub.clusterName }}create, update, {{ end }}delete]
{{- if $derives }}
# Only their metadata is asked for: these are the kinds that people exempt from pruning.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
{{- end }}
{{- if and .Values.hub.clusterName (not .Values.hub.kubeconfigSecret) }}
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [list, watch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "inforce.metadata" (list . "" false) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name | quote }}}
subjects:
- {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "inforce.metadata" (list . "-leader" true) }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ .Release.Name | quote }}]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "inforce.metadata" (list . "-leader" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-leader"}
subjects:
- {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "inforce.metadata" (list . "-view" false) }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [inforce.dev]
  resources: [effectivepolicies, executors, guardrails]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "inforce.metadata" (list . "-edit" false) }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [inforce.dev]
  resources: [executors]
  verbs: [create, update, patch, delete]
