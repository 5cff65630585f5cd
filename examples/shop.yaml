# A production namespace that denies by default: one workload with a plaintext port, a policy that loses, and a deploying account.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {env: prod, istio-injection: enabled, pod-security.kubernetes.io/enforce: baseline}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: legacy, namespace: shop}
spec:
  selector:
    matchLabels: {app: legacy}
  template:
    metadata:
      labels: {app: legacy}
    spec:
      containers:
      - name: app
        image: registry.example.com/shop/legacy:1.4
        ports: [{containerPort: 8080}, {containerPort: 8443}]
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: legacy, namespace: shop}
spec:
  selector:
    matchLabels: {app: legacy}
  portLevelMtls:
    "8080": {mode: PERMISSIVE}
---
# Meant to close port 8080, but the older policy above wins.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: lock-down, namespace: shop}
spec:
  selector:
    matchLabels: {app: legacy}
  mtls: {mode: STRICT}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-neighbours, namespace: shop}
spec:
  podSelector: {}
  ingress:
  - from: [{podSelector: {}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: deployer, namespace: shop}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [get, create, update, patch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects:
- {kind: ServiceAccount, name: deployer, namespace: shop}
---
apiVersion: inforce.dev/v1alpha1
kind: Executor
metadata: {name: deploy, namespace: shop}
spec:
  serviceAccountName: deployer
  manifests:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: legacy}}
  needs:
  - {resource: pods, subresource: log, namespace: shop, verbs: [get]}
  - {path: /version, verbs: [get]}
