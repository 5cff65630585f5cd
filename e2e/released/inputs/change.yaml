# A change to the world that reaches every category of a diff, and that the deployer may not make.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: relax, namespace: shop}
spec: {mtls: {mode: DISABLE}}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: lock-down, namespace: shop}
spec:
  selector: {matchLabels: {app: other}}
  mtls: {mode: STRICT}
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: more-tokens, namespace: shop}
spec: {jwtRules: [{issuer: other}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-latest-tag}
spec:
  policyName: no-latest-tag
  validationActions: [Warn]
  matchResources: {namespaceSelector: {matchLabels: {env: prod}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: deployer, namespace: shop}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
