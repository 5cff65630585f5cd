# One object for each kind of question, which could change its answer if it could be read.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: typo, namespace: shop}
spec: {mtls: {mode: strict}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: typo, namespace: shop}
roleRef: {kind: ClusterRole, name: admin}
subjects: [{kind: user, name: jane}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: typo}
spec: {policyName: no-latest-tag, validationActions: Deny}
