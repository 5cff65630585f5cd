# Production refuses privileged pods, and holds no broken policy.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production-enforces-pod-security}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Deny
  alsoGuards: [Unlabel]
  assertions:
  - name: pod-security
    expression: effective.admission.exists(a, a.kind == 'PodSecurity' && a.action == 'Deny')
    message: label the namespace with pod-security.kubernetes.io/enforce=baseline, or restricted
  - name: nothing-broken
    expression: effective.findings.all(f, f.severity != 'error')
    message: a policy in this namespace is broken
