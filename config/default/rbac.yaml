# Generated from config/chart by make generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "inforce"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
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
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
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
  - validatingpolicies
  - namespacedvalidatingpolicies
  - mutatingpolicies
  - namespacedmutatingpolicies
  - generatingpolicies
  - namespacedgeneratingpolicies
  - imagevalidatingpolicies
  - namespacedimagevalidatingpolicies
  - deletingpolicies
  - namespaceddeletingpolicies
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
  resourceNames: [istio, "kyverno", argocd-cm, argocd-cmd-params-cm]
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
- apiGroups: [inforce.dev]
  resources: [executors]
  verbs: [create, update, delete]
# Only their metadata is asked for: these are the kinds that people exempt from pruning.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "inforce-view"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [inforce.dev]
  resources: [effectivepolicies, executors, guardrails]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "inforce-edit"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [inforce.dev]
  resources: [executors]
  verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "inforce"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "inforce"}
subjects:
- {kind: ServiceAccount, name: "inforce", namespace: "inforce-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "inforce-leader"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: ["inforce"]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "inforce-leader"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "inforce-leader"}
subjects:
- {kind: ServiceAccount, name: "inforce", namespace: "inforce-system"}
