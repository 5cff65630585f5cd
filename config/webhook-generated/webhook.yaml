# Generated from config/chart by make generate.
---
apiVersion: v1
kind: Service
metadata:
  name: "inforce-api"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  selector: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
  ports:
  - {name: https, port: 443, targetPort: api}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "inforce"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
  annotations:
    inforce.dev/ca-bundle: injected
webhooks:
- name: validate.inforce.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service: {name: "inforce-api", namespace: "inforce-system", path: /validate}
  # Nothing that inforce needs in order to run ever passes through it.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["inforce-system"]}
  matchConditions:
  - name: not-its-own-rights
    expression: >-
      !(request.resource.resource in ['clusterroles', 'clusterrolebindings'] && request.?name.orValue('') in
      ['inforce', 'inforce-view', 'inforce-edit', 'inforce-certificate'])
  # So that not even failurePolicy Fail can keep a namespace from going.
  - name: subresource-only-with-new-labels
    expression: request.?subResource.orValue('') == '' || object.metadata.?labels != oldObject.metadata.?labels
  rules:
  - apiGroups: [""]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [namespaces, namespaces/status, namespaces/finalize]
  - apiGroups: ["inforce.dev"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [executors, guardrails]
  - apiGroups: ["kyverno.io"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [clusterpolicies, policies, policyexceptions]
  - apiGroups: ["networking.k8s.io"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [networkpolicies]
  - apiGroups: ["policies.kyverno.io"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: ['*']
  - apiGroups: ["rbac.authorization.k8s.io"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [roles, clusterroles, rolebindings, clusterrolebindings]
  - apiGroups: ["security.istio.io"]
    apiVersions: ["*"]
    operations: [CREATE, UPDATE]
    resources: [peerauthentications, authorizationpolicies, requestauthentications]
- name: deletes.inforce.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service: {name: "inforce-api", namespace: "inforce-system", path: /validate}
  # Nothing that inforce needs in order to run ever passes through it.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["inforce-system"]}
  matchConditions:
  - name: not-its-own-rights
    expression: >-
      !(request.resource.resource in ['clusterroles', 'clusterrolebindings'] && request.?name.orValue('') in
      ['inforce', 'inforce-view', 'inforce-edit', 'inforce-certificate'])
  rules:
  - apiGroups: ["networking.k8s.io"]
    apiVersions: ["*"]
    operations: [DELETE]
    resources: [networkpolicies]
  - apiGroups: ["rbac.authorization.k8s.io"]
    apiVersions: ["*"]
    operations: [DELETE]
    resources: [roles, clusterroles, rolebindings, clusterrolebindings]
  - apiGroups: ["security.istio.io"]
    apiVersions: ["*"]
    operations: [DELETE]
    resources: [peerauthentications, authorizationpolicies, requestauthentications]

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "inforce-certificate"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "inforce-certificate"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: ["inforce"]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "inforce-certificate"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "inforce-certificate"}
subjects: [{"kind":"ServiceAccount","name":"inforce-certificate","namespace":"inforce-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "inforce-certificate"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
rules:
# Where owner references are guarded, as on OpenShift, setting one takes delete.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: ["inforce-tls","inforce-ca"]
  verbs: [get, create, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: ["inforce-certificate"]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "inforce-certificate"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "inforce-certificate"}
subjects: [{"kind":"ServiceAccount","name":"inforce-certificate","namespace":"inforce-system"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "inforce-certificate"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {"app.kubernetes.io/instance":"inforce","app.kubernetes.io/name":"inforce-certificate"}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: inforce
        app.kubernetes.io/name: inforce-certificate
    spec:
      serviceAccountName: "inforce-certificate"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: certificate
        image: inforce:0.2.0
        imagePullPolicy: IfNotPresent
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        args:
        - keep-certificate
        - --log-format=json
        - --secret=inforce-tls
        - --authority-secret=inforce-ca
        - --owner=inforce-certificate
        - --webhook=inforce
        - --name=inforce-api
        - --name=inforce-api.inforce-system
        - --name=inforce-api.inforce-system.svc
        - --name=inforce-api.inforce-system.svc.cluster.local
        resources:
          limits:
            memory: 64Mi
          requests:
            cpu: 5m
            memory: 16Mi
