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
# An authority that outlasts the certificate, so that a renewal changes nothing that clients trust.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "inforce-authority"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  secretName: "inforce-authority"
  commonName: inforce CA
  isCA: true
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: "inforce"}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  secretName: "inforce-tls"
  commonName: inforce
  dnsNames: ["inforce-api","inforce-api.inforce-system","inforce-api.inforce-system.svc","inforce-api.inforce-system.svc.cluster.local"]
  issuerRef: {name: "inforce-authority"}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "inforce-authority"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  ca: {secretName: "inforce-authority"}

---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "inforce"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
  annotations:
    cert-manager.io/inject-ca-from: inforce-system/inforce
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
